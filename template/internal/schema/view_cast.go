package schema

import (
	"slices"
	"strings"
)

var identifierEscapes = strings.NewReplacer(`\`, `\\`, "`", "\\`", "\n", `\n`, "\r", `\r`)

// Quote writes a name as a GoogleSQL identifier.
func Quote(name string) string { return "`" + identifierEscapes.Replace(name) + "`" }

// merged returns the expression that shows a family in its widest type. The
// first column comes last, as its default fills it in rows whose value is in a sibling.
func (q *query) merged(f *Family) string {
	to := f.Type()
	var parts []string
	if !to.Repeated {
		for _, c := range slices.Backward(f.Columns) {
			parts = append(parts, castNullable(Quote(c.Name), c.Type.Kind, to.Kind))
		}
		return "COALESCE(" + strings.Join(parts, ",") + ")"
	}
	// A list without a value is empty, not NULL, so COALESCE would stop at it.
	otherwise := "[]"
	for _, c := range slices.Backward(f.Columns) {
		name := Quote(c.Name)
		switch {
		case !c.Type.Repeated:
			parts = append(parts, "WHEN "+name+" IS NOT NULL THEN ["+cast(name, c.Type.Kind, to.Kind)+"]")
		case c == f.First():
			otherwise = q.castList(name, c.Type.Kind, to.Kind)
		default:
			parts = append(parts, "WHEN ARRAY_LENGTH("+name+")>0 THEN "+q.castList(name, c.Type.Kind, to.Kind))
		}
	}
	return "CASE " + strings.Join(parts, " ") + " ELSE " + otherwise + " END"
}

func (q *query) castList(list string, from, to Kind) string {
	if from == to {
		return list
	}
	return "ARRAY(SELECT " + cast(q.element, from, to) + " FROM UNNEST(" + list + ") AS " + q.element +
		" WITH OFFSET AS " + q.offset + " ORDER BY " + q.offset + ")"
}

// castNullable is cast for a value that may be NULL, of which TO_JSON_STRING would make "null".
func castNullable(value string, from, to Kind) string {
	if from != to && shownAsJSON(from) {
		return "IF(" + value + " IS NULL,NULL," + cast(value, from, to) + ")"
	}
	return cast(value, from, to)
}

func shownAsJSON(k Kind) bool { return k == JSON || !k.Fillable() }

// cast converts a value to a wider kind, which is INTEGER, FLOAT or STRING.
func cast(value string, from, to Kind) string {
	switch {
	case from == to:
		return value
	case to == Integer:
		return "CAST(" + value + " AS INT64)"
	case to == Float && from == Boolean:
		return cast(cast(value, Boolean, Integer), Integer, Float)
	case to == Float:
		return "CAST(" + value + " AS FLOAT64)"
	case shownAsJSON(from):
		return "TO_JSON_STRING(" + value + ")"
	case from == Bytes:
		return "TO_BASE64(" + value + ")"
	case from == Geography:
		return "ST_ASTEXT(" + value + ")"
	default:
		return "CAST(" + value + " AS STRING)"
	}
}
