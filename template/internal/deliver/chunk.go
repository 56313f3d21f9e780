package deliver

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"
)

// chunkVersion starts every chunk. An updated job reads the chunks of the
// release before it, so a new layout needs a new number and keeps the old reader.
const chunkVersion = 1

// ChunkInfo is the head of a chunk, which can be read without inflating the rest.
type ChunkInfo struct {
	Items, Rows int
	// Size is the sum of the items' weights.
	Size int
}

// EncodeChunk packs items for a shuffle or for state.
func EncodeChunk(items []Item) []byte {
	var info ChunkInfo
	size := 0
	for i := range items {
		info.Rows, info.Size, size = info.Rows+items[i].Count, info.Size+items[i].Weight(), size+items[i].Size()
	}
	space, _ := chunkSpaces.Get().(*chunkSpace)
	defer chunkSpaces.Put(space)
	space.body = slices.Grow(space.body[:0], size)
	for i := range items {
		space.body = AppendItem(space.body, &items[i])
	}
	space.packed = s2.Encode(space.packed, space.body)
	chunk := append(make([]byte, 0, 32+len(space.packed)), chunkVersion)
	for _, n := range []int{len(items), info.Rows, info.Size} {
		chunk = binary.AppendUvarint(chunk, uint64(n))
	}
	return append(chunk, space.packed...)
}

// chunkSpace is scratch memory, which is several times the size of its chunk.
type chunkSpace struct{ body, packed []byte }

var chunkSpaces = sync.Pool{New: func() any { return new(chunkSpace) }}

// ReadChunkInfo returns a chunk's head.
func ReadChunkInfo(chunk []byte) (ChunkInfo, error) {
	info, _, err := splitChunk(chunk)
	return info, err
}

func splitChunk(chunk []byte) (ChunkInfo, []byte, error) {
	r := reader{data: chunk}
	if version := r.number(); version != chunkVersion {
		return ChunkInfo{}, nil, fmt.Errorf("a chunk has format %d and this release reads %d: run the release that wrote it, or a later one", version, chunkVersion)
	}
	info := ChunkInfo{Items: int(r.number()), Rows: int(r.number()), Size: int(r.number())}
	return info, r.data, r.err
}

// DecodeChunk appends a chunk's items.
func DecodeChunk(items []Item, chunk []byte) ([]Item, error) {
	info, packed, err := splitChunk(chunk)
	if err != nil {
		return nil, err
	}
	r := reader{}
	r.data, r.err = s2.Decode(nil, packed)
	items = slices.Grow(items, min(max(info.Items, 0), len(r.data)))
	for i := 0; i < info.Items && r.err == nil; i++ {
		items = append(items, r.item())
	}
	if r.err != nil {
		return nil, fmt.Errorf("read a chunk: %w", r.err)
	}
	return items, nil
}

// AppendItem appends the encoding of one item.
func AppendItem(dst []byte, it *Item) []byte {
	for _, n := range []uint64{uint64(it.Kind), it.Ticket, uint64(it.Count), uint64(it.PublishTime.UnixMicro())} {
		dst = binary.AppendUvarint(dst, n)
	}
	dst = appendText(appendText(appendText(dst, it.ID), it.Route), it.Data)
	dst = binary.AppendUvarint(dst, uint64(len(it.Attributes)))
	for key, value := range it.Attributes {
		dst = appendText(appendText(dst, key), value)
	}
	dst = binary.AppendUvarint(dst, uint64(len(it.Rows)))
	var previous int32
	for _, index := range it.Rows {
		dst, previous = binary.AppendUvarint(dst, uint64(index-previous)), index
	}
	var letter []byte
	if it.Letter != nil {
		letter, _ = json.Marshal(it.Letter) // It holds only text and the present time.
	}
	return appendText(dst, letter)
}

// ReadItem reads what AppendItem wrote.
func ReadItem(data []byte) (Item, error) {
	r := reader{data: data}
	it := r.item()
	return it, r.err
}

func appendText[T string | []byte](dst []byte, text T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

var errShort = errors.New("the data ends early")

// reader gives zeros after its first error.
type reader struct {
	data []byte
	err  error
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.data)
	if size <= 0 {
		r.data, r.err = nil, errShort
		return 0
	}
	r.data = r.data[size:]
	return n
}

// length reads a count of things that take at least a byte each.
func (r *reader) length() int {
	n := r.number()
	if n > uint64(len(r.data)) {
		r.data, r.err = nil, errShort
		return 0
	}
	return int(n)
}

func (r *reader) text() []byte {
	n := r.length()
	text := r.data[:n:n]
	r.data = r.data[n:]
	return text
}

func (r *reader) item() Item {
	it := Item{Kind: Kind(r.number()), Ticket: r.number(), Count: int(r.number())}
	it.PublishTime = time.UnixMicro(int64(r.number())).UTC()
	it.ID, it.Route, it.Data = string(r.text()), string(r.text()), r.text()
	if n := r.length(); n > 0 {
		it.Attributes = make(map[string]string, n)
		for range n {
			key := string(r.text())
			it.Attributes[key] = string(r.text())
		}
	}
	var index int32
	for range r.length() {
		index += int32(r.number())
		it.Rows = append(it.Rows, index)
	}
	if letter := r.text(); len(letter) > 0 {
		r.err = json.Unmarshal(letter, &it.Letter)
	}
	return it
}
