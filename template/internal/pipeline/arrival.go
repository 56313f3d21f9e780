package pipeline

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"reflect"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/message"
)

func init() {
	beam.RegisterCoder(reflect.TypeFor[*arrival](), encodeArrival, decodeArrival)
	register.Function2x1(fromPubSub)
	register.Emitter1[*arrival]()
	register.Emitter2[string, []byte]()
}

// arrival is an element of the source.
type arrival struct {
	item deliver.Item
	// pause is no message, but the end of a burst. It lets the first stage
	// write in ProcessElement, where it may take its time.
	pause bool
}

func encodeArrival(a *arrival) []byte {
	if a.pause {
		return nil
	}
	return deliver.AppendItem(nil, &a.item)
}

func decodeArrival(data []byte) (*arrival, error) {
	if len(data) == 0 {
		return &arrival{pause: true}, nil
	}
	item, err := deliver.ReadItem(slices.Clone(data))
	return &arrival{item: item}, err
}

// fromPubSub does not count on Dataflow to fill the id and the publish time.
func fromPubSub(at beam.EventTime, m *pubsubpb.PubsubMessage) *arrival {
	a := &arrival{}
	a.item.Message = message.Message{ID: m.GetMessageId(), Attributes: m.GetAttributes(), Data: m.GetData()}
	if published := m.GetPublishTime(); published != nil {
		a.item.PublishTime = published.AsTime()
	} else {
		a.item.PublishTime = at.ToTime()
	}
	if a.item.ID == "" {
		a.item.ID = derivedID(&a.item.Message)
	}
	return a
}

// derivedID is the same for each delivery of a message.
func derivedID(m *message.Message) string {
	head := binary.AppendVarint(nil, m.PublishTime.UnixMicro())
	head = binary.AppendUvarint(head, uint64(len(m.Attributes)))
	for _, key := range slices.Sorted(maps.Keys(m.Attributes)) {
		for _, text := range []string{key, m.Attributes[key]} {
			head = append(binary.AppendUvarint(head, uint64(len(text))), text...)
		}
	}
	hash := sha256.New()
	hash.Write(head)
	hash.Write(m.Data)
	return "h" + hex.EncodeToString(hash.Sum(nil)[:16])
}
