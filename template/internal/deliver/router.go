package deliver

import (
	"iter"

	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/schema"
)

// maxRouteValue is the longest usable routing value. Values are keys of a shuffle.
const maxRouteValue = 16 << 10

// Router finds each object's routing value, and drops and hashes what the
// config says for that value, wherever the row then goes. It is not safe for
// concurrent use.
type Router struct {
	attribute string
	field     message.Pattern
	rules     schema.Rules
	overrides map[string]*schema.Rules
	redactor  *message.Redactor
	buffer    []byte
}

// NewRouter returns the Router of a valid config.
func NewRouter(cfg *config.Config, hashKey []byte) *Router {
	r := &Router{rules: cfg.Rules(""), redactor: message.NewRedactor(hashKey)}
	if cfg.Routing == nil {
		return r
	}
	r.attribute, r.overrides = cfg.Routing.Attribute, map[string]*schema.Rules{}
	for value := range cfg.Routing.Overrides {
		r.overrides[value] = new(cfg.Rules(value))
	}
	if cfg.Routing.Field != "" {
		r.field, _ = message.ParsePattern(cfg.Routing.Field)
	}
	return r
}

// Direct returns the routing value of a message whose body needs no reading or rewriting first.
func (r *Router) Direct(m *message.Message) (value string, ok bool) {
	if r.field != nil {
		return "", false
	}
	value = r.ByAttribute(m)
	rules := r.rulesOf(value)
	return value, len(rules.Drop)+len(rules.Hash) == 0
}

// ByAttribute returns the routing value that a message has whatever its body.
func (r *Router) ByAttribute(m *message.Message) string {
	if r.attribute == "" {
		return ""
	}
	return m.Attributes[r.attribute]
}

// Route returns an object's routing value, and the object as it may be
// stored. That lasts until the next call.
func (r *Router) Route(m *message.Message, object []byte) (value string, redacted []byte) {
	if r.field != nil {
		value = r.lookup(object)
	} else {
		value = r.ByAttribute(m)
	}
	rules := r.rulesOf(value)
	return value, r.redactor.Apply(object, rules.Drop, rules.Hash)
}

func (r *Router) rulesOf(value string) *schema.Rules {
	if rules := r.overrides[value]; rules != nil {
		return rules
	}
	return &r.rules
}

func (r *Router) lookup(object []byte) string {
	v, ok := message.Lookup(object, r.field)
	switch {
	case !ok || v.Kind == message.Null || v.Kind >= message.List || len(v.Text) > maxRouteValue:
		return ""
	case v.Kind == message.String:
		return string(v.Unquoted(&r.buffer))
	default:
		return string(v.Text)
	}
}

// Object is one row to be.
type Object struct {
	Index int
	Route string
	// Data lasts until the next Object.
	Data []byte
}

// Objects yields the objects that an item means, of its decoded body.
func (r *Router) Objects(it *Item, body message.Body) iter.Seq[Object] {
	return func(yield func(Object) bool) {
		wanted := it.Rows
		for index, data := range body.Objects() {
			if it.Kind == KindRow {
				if !yield(Object{int(it.Rows[index]), it.Route, data}) {
					return
				}
				continue
			}
			if it.Rows != nil {
				if len(wanted) == 0 || int(wanted[0]) != index {
					continue
				}
				wanted = wanted[1:]
			}
			value, redacted := r.Route(&it.Message, data)
			if !yield(Object{index, value, redacted}) {
				return
			}
		}
	}
}

// ForPlan yields the objects of items as row.Encoder.Plan takes them.
func (r *Router) ForPlan(items []Item) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for i := range items {
			body, _ := message.Decode(items[i].Data) // A broken body has no objects.
			for object := range r.Objects(&items[i], body) {
				if !yield(items[i].ID, object.Data) {
					return
				}
			}
		}
	}
}
