package message

// Lookup returns the value at a path of a valid object, outside any list. A
// key matches in any letter case, but the path's own spelling wins.
func Lookup(object []byte, path Pattern) (found Value, ok bool) {
	found = Value{Text: object, Kind: Object}
	var buffer []byte
	for _, step := range path {
		if found.Kind != Object {
			return Value{}, false
		}
		parent, exact := found, false
		found = Value{}
		for key, value := range parent.Members {
			name := key.Unquoted(&buffer)
			if same := string(name) == step.Key; same || !exact && step.Matches(string(name)) {
				found, exact = value, same
			}
		}
	}
	return found, found.Kind != Invalid
}
