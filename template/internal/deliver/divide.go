package deliver

import (
	"slices"

	"github.com/driftsink/driftsink/template/internal/message"
)

// maxRepeated is how many bytes of a message its leftovers may repeat between them.
const maxRepeated = 256 << 10

// divide leaves each of an entry's leftovers only its own objects. Otherwise a
// large message with rows for 200 tables would wait in state 200 times.
func (w *Writer) divide(e *entry) {
	if e.Kind == KindMessage && (len(e.left)-1)*(len(e.Data)+e.inflated) <= maxRepeated {
		return
	}
	owners := make([]int32, e.objects) // by position in the body: one more than an index of e.left
	for i, o := range e.left {
		for _, index := range o.Rows {
			owners[e.position(index)] = int32(i + 1)
		}
		o.Kind, o.Route, o.Data, o.inflated = KindRow, o.Lane, nil, 0
	}
	body, _ := message.Decode(e.Data) // It has been decoded before.
	for object := range w.router.Objects(&e.Item, body) {
		if owner := owners[e.position(int32(object.Index))]; owner > 0 {
			o := e.left[owner-1]
			o.Data = append(o.Data, object.Data...)
		}
	}
}

// position returns where in the entry's body the row with an index is.
func (e *entry) position(index int32) int {
	if e.Kind != KindRow {
		return int(index)
	}
	position, _ := slices.BinarySearch(e.Rows, index)
	return position
}

// object returns the text of one row of a KindRow.
func (e *entry) object(index int32) []byte {
	if e.spans == nil {
		body, _ := message.Decode(e.Data)
		for _, object := range body.Objects() {
			e.spans = append(e.spans, object)
		}
	}
	if position := e.position(index); position < len(e.spans) {
		return e.spans[position]
	}
	return e.Data
}
