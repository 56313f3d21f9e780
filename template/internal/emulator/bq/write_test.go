package bq_test

import (
	"fmt"
	"strings"
	"testing"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"cloud.google.com/go/bigquery/storage/managedwriter"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/driftsink/driftsink/template/internal/emulator/bq"
)

func (w *world) writer(options ...option.ClientOption) *managedwriter.Client {
	client, err := managedwriter.NewClient(w.Context(), "p", append(options, option.WithEndpoint(w.rpc), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))...)
	w.must(err)
	w.Cleanup(func() { _ = client.Close() })
	return client
}

// describe reads "column:prototype[:repeated] ..." as fields f1, f2, ... with column_name options.
func describe(spec string) *descriptorpb.DescriptorProto {
	d := &descriptorpb.DescriptorProto{Name: new("Row")}
	for i, field := range strings.Fields(spec) {
		parts := strings.Split(field+":optional", ":")
		f := &descriptorpb.FieldDescriptorProto{
			Name: new(fmt.Sprint("f", i+1)), Number: new(int32(i + 1)), Options: &descriptorpb.FieldOptions{},
			Type:  new(descriptorpb.FieldDescriptorProto_Type(descriptorpb.FieldDescriptorProto_Type_value["TYPE_"+strings.ToUpper(parts[1])])),
			Label: new(descriptorpb.FieldDescriptorProto_Label(descriptorpb.FieldDescriptorProto_Label_value["LABEL_"+strings.ToUpper(parts[2])])),
		}
		proto.SetExtension(f.Options, storagepb.E_ColumnName, parts[0])
		d.Field = append(d.Field, f)
	}
	return d
}

func (w *world) stream(client *managedwriter.Client, table string, options ...managedwriter.WriterOption) *managedwriter.ManagedStream {
	stream, err := client.NewManagedStream(w.Context(), append(options, managedwriter.WithType(managedwriter.DefaultStream),
		managedwriter.WithDestinationTable("projects/p/datasets/d/tables/"+table), managedwriter.WithSchemaDescriptor(describe("x:bool")))...)
	w.must(err)
	return stream
}

// appendRows sends rows written in the text format.
func (w *world) appendRows(stream *managedwriter.ManagedStream, spec string, rows ...string) (*storagepb.AppendRowsResponse, error) {
	d := describe(spec)
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{Name: new("t.proto"), MessageType: []*descriptorpb.DescriptorProto{d}}, nil)
	w.must(err)
	data := make([][]byte, len(rows))
	for i, text := range rows {
		m := dynamicpb.NewMessage(file.Messages().Get(0))
		w.must(prototext.Unmarshal([]byte(text), m))
		data[i], err = proto.Marshal(m)
		w.must(err)
	}
	result, err := stream.AppendRows(w.Context(), data, managedwriter.UpdateSchemaDescriptor(d))
	if err != nil {
		return nil, err
	}
	return result.FullResponse(w.Context())
}

func TestAppendValues(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", "名前:STRING ts:TIMESTAMP n:NUMERIC d:DATE tm:TIME j:JSON l:FLOAT:REPEATED")
	stream := w.stream(w.writer(), "t")
	_, err := w.appendRows(stream, "名前:string ts:int64 n:bytes d:int32 tm:int64 j:string l:double:repeated",
		`f1:"é" f2:1500000 f3:"\xff" f4:1 f5:4294967296 f6:"[1]" f7:[1,nan]`)
	w.must(err)
	w.equal(w.rows("FROM t"), `{"名前":"é","ts":"1970-01-01T00:00:01.5Z","n":-0.000000001,"d":"1970-01-02","tm":"01:00:00","j":[1],"l":[1.0,"NaN"]}`)
}

func TestAppendRefusals(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", "a:INTEGER j:JSON")
	client := w.writer()
	for _, c := range []struct{ spec, row, want string }{
		{"a:int64 b:int64", "f1:1", "InvalidArgument desc = Input schema has more fields than BigQuery schema, extra fields: 'b'"},
		{"a:string", `f1:"1"`, "the proto field type string, BigQuery field type INTEGER"},
		{"j:string", `f1:"` + strings.Repeat("1", 10<<20) + `"`, "AppendRows request too large"},
	} {
		_, err := w.appendRows(w.stream(client, "t"), c.spec, c.row)
		w.fails(err, c.want)
	}
	stream := w.stream(client, "t")
	reply, err := w.appendRows(stream, "j:string", `f1:"1"`, `f1:"{"`)
	w.fails(err, "Errors found while processing rows.")
	w.equal(fmt.Sprint(len(reply.GetRowErrors()), reply.GetRowErrors()[0].GetIndex()), "1 1")
	w.equal(w.rows("FROM t"), "")

	w.server.SetControl(bq.Control{LoseReplies: map[string]int{bq.MethodAppendRows: 1}})
	_, err = w.appendRows(stream, "j:string", `f1:"2"`)
	w.fails(err, "Unavailable")
	w.equal(w.rows("SELECT j FROM t"), `{"j":2}`)
}

func TestAppendMultiplexedWithDefaults(t *testing.T) {
	w := newWorld(t, "")
	const schema = `[{"name":"a","type":"INTEGER","defaultValueExpression":"7"},{"name":"b","type":"INTEGER","defaultValueExpression":"8"}]`
	w.create("t", schema)
	w.create("u", schema)
	client := w.writer(managedwriter.WithMultiplexing(), managedwriter.WithMultiplexPoolLimit(1))
	plain := w.stream(client, "t")
	filled := w.stream(client, "u", managedwriter.WithDefaultMissingValueInterpretation(storagepb.AppendRowsRequest_DEFAULT_VALUE))
	for _, stream := range []*managedwriter.ManagedStream{plain, filled} {
		_, err := w.appendRows(stream, "a:int64", "")
		w.must(err)
	}
	_, err := w.appendRows(plain, "b:int64", "f1:1")
	w.must(err)
	w.equal(w.rows("FROM t"), `{"a":null,"b":8}`+"\n"+`{"a":7,"b":1}`)
	w.equal(w.rows("FROM u"), `{"a":7,"b":8}`)
}
