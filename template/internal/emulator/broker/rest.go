package broker

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
)

// PublishRoute is the http.ServeMux pattern for ServePublish.
const PublishRoute = "POST /v1/projects/{project}/topics/{call}"

// ServePublish is the REST method projects.topics.publish, for curl and gcloud.
func (b *Broker) ServePublish(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	reply, err := b.publishJSON(r)
	if err == nil {
		_ = json.NewEncoder(w).Encode(map[string][]string{"messageIds": reply.MessageIds})
		return
	}
	var failure struct {
		Error struct {
			Code    int    `json:"code"`
			Status  string `json:"status"`
			Message string `json:"message"`
		} `json:"error"`
	}
	failure.Error.Code, failure.Error.Status = http.StatusBadRequest, "INVALID_ARGUMENT"
	if status.Code(err) == codes.NotFound {
		failure.Error.Code, failure.Error.Status = http.StatusNotFound, "NOT_FOUND"
	}
	failure.Error.Message = status.Convert(err).Message()
	w.WriteHeader(failure.Error.Code)
	_ = json.NewEncoder(w).Encode(failure)
}

func (b *Broker) publishJSON(r *http.Request) (*pb.PublishResponse, error) {
	topic, ok := strings.CutSuffix(r.PathValue("call"), ":publish")
	if !ok {
		return nil, status.Error(codes.NotFound, "the local Pub/Sub serves only TOPIC:publish over REST")
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, 2*MaxBytes))
	if err != nil {
		return nil, err
	}
	req := &pb.PublishRequest{}
	if err := protojson.Unmarshal(body, req); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, `want {"messages": [{"data": "BASE64"}]}: %.300v`, err)
	}
	req.Topic = "projects/" + r.PathValue("project") + "/topics/" + topic
	return b.Publish(r.Context(), req)
}
