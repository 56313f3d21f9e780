package events

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// writer writes compact JSON with keys in the order given, as a producer's
// serializer does. An empty key makes an element of a list.
type writer struct {
	random *rand.Rand
	count  int
	out    []byte
}

func (w *writer) event(members func(*writer)) []byte {
	w.count++
	w.out = append(w.out[:0], '{')
	members(w)
	w.out = append(w.out, '}')
	return slices.Clone(w.out)
}

func (w *writer) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *writer) key(key string) {
	if last := w.out[len(w.out)-1]; last != '{' && last != '[' {
		w.out = append(w.out, ',')
	}
	if key != "" {
		w.out = append(append(append(w.out, '"'), key...), '"', ':')
	}
}

func (w *writer) object(key string, members func()) {
	w.key(key)
	w.out = append(w.out, '{')
	members()
	w.out = append(w.out, '}')
}

func (w *writer) list(key string, length int, element func()) {
	w.key(key)
	w.out = append(w.out, '[')
	for range length {
		element()
	}
	w.out = append(w.out, ']')
}

func (w *writer) nullable(key string, percentNull int, value func(key string)) {
	if !w.chance(percentNull) {
		value(key)
		return
	}
	w.key(key)
	w.out = append(w.out, "null"...)
}

// text may use Go's quoting, which is JSON's for the strings in this package.
func (w *writer) text(key, value string) {
	w.key(key)
	w.out = strconv.AppendQuote(w.out, value)
}

func (w *writer) oneOf(key string, values ...string) { w.text(key, values[w.random.IntN(len(values))]) }

func (w *writer) hex(key string, length int) {
	w.key(key)
	w.out = append(w.out, '"')
	for range length {
		w.out = append(w.out, "0123456789abcdef"[w.random.IntN(16)])
	}
	w.out = append(w.out, '"')
}

func (w *writer) time(key string) {
	w.text(key, time.UnixMilli(1_780_000_000_000+int64(w.count)*7-w.random.Int64N(60_000)).UTC().Format("2006-01-02T15:04:05.000Z"))
}

func (w *writer) integer(key string, below int64) {
	w.key(key)
	w.out = strconv.AppendInt(w.out, w.random.Int64N(below), 10)
}

// decimal writes so many places, or with -1 all 16 or 17 digits of a double.
func (w *writer) decimal(key string, below float64, places int) {
	w.key(key)
	w.out = strconv.AppendFloat(w.out, w.random.Float64()*below, 'f', places, 64)
}

func (w *writer) boolean(key string) {
	w.key(key)
	w.out = strconv.AppendBool(w.out, w.chance(50))
}
