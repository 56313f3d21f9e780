package deliver

// DivertLetters hands each dead letter to take instead of writing it. A replay
// needs that: what dies again has its dead letter already.
func (w *Writer) DivertLetters(take func(Item)) { w.divert = take }
