package row

import "github.com/driftsink/driftsink/template/internal/message"

// Quick is Append on the quick way alone.
func (e *Encoder) Quick(b *Batch, t *Target, m *message.Message, object []byte) bool {
	return e.quick(b, t, m, 0, object)
}

// General is Append on the general way alone.
func (e *Encoder) General(b *Batch, t *Target, m *message.Message, object []byte) Outcome {
	return e.general(b, t, m, 0, object)
}
