package row

import (
	"bytes"
	"slices"

	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/schema"
)

// unconvert returns a value that goes to the same cell of a STRING sibling
// again. The cell itself may not: a JSON column that refused {"a":NaN} would
// take the text of it, and a list of times the list of one that a time became.
func unconvert(table *schema.Table, c *schema.Column, cell message.Value) []byte {
	e := Encoder{format: LoadJSON, detect: table.Rules.DetectTimestamps}
	family := table.Find(c.Path)
	if family == nil || !slices.Contains(family.Columns, c) {
		return cell.Text
	}
	narrower := family.Columns[:slices.Index(family.Columns, c)]
	stays := func(text []byte) bool {
		v, fault := message.Scan(text, 0, 1)
		return fault == nil && !v.Empty() && !slices.ContainsFunc(narrower, func(n *schema.Column) bool { return e.fits(n, v) })
	}
	if stays(cell.Text) {
		return cell.Text
	}
	var candidates [][]byte
	if cell.Kind == message.List {
		var elements [][]byte
		for element := range cell.Elements {
			elements = append(elements, e.asWritten(element))
		}
		if candidates = append(candidates, slices.Concat([]byte("["), bytes.Join(elements, []byte(",")), []byte("]"))); len(elements) == 1 {
			candidates = append(candidates, cell.Text[1:len(cell.Text)-1], elements[0])
		}
	} else {
		candidates = append(candidates, e.asWritten(cell))
	}
	if i := slices.IndexFunc(candidates, stays); i >= 0 {
		return candidates[i]
	}
	return cell.Text
}

// asWritten returns the value that a string is the compact JSON of, or else the string.
func (e *Encoder) asWritten(v message.Value) []byte {
	if v.Kind != message.String {
		return v.Text
	}
	text := message.AppendUnquoted(nil, v.Text)
	if compact, end := e.compactor.Append(nil, text, 0, 1); end < 0 || text[0] == '"' || !bytes.Equal(compact, text) {
		return v.Text
	}
	return text
}
