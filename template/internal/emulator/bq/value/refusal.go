package value

import "fmt"

// Refusal is a fault in a schema or a value, in BigQuery's own words.
type Refusal struct {
	// Field is the dotted name of the field at fault, if there is one.
	Field   string
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Refuse returns a *Refusal with a formatted message.
func Refuse(format string, args ...any) error {
	return &Refusal{Message: fmt.Sprintf(format, args...)}
}

func refuseField(field, format string, args ...any) error {
	return &Refusal{Field: field, Message: fmt.Sprintf(format, args...)}
}
