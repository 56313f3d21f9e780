package bq

import (
	"errors"
	"fmt"
	"net/http"

	bigquery "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/emulator/bq/googlesql"
	"github.com/driftsink/driftsink/template/internal/emulator/bq/store"
	"github.com/driftsink/driftsink/template/internal/emulator/bq/value"
)

// apiError is an error as the REST API reports it.
type apiError struct {
	code                      int
	reason, message, location string
}

func (e *apiError) Error() string { return e.message }

func newError(code int, reason, format string, args ...any) *apiError {
	return &apiError{code: code, reason: reason, message: fmt.Sprintf(format, args...)}
}

func (e *apiError) at(location string) *apiError {
	e.location = location
	return e
}

func (e *apiError) proto() *bigquery.ErrorProto {
	return &bigquery.ErrorProto{Reason: e.reason, Message: e.message, Location: e.location}
}

func invalid(format string, args ...any) *apiError {
	return newError(http.StatusBadRequest, "invalid", format, args...)
}

func invalidQuery(format string, args ...any) *apiError {
	return newError(http.StatusBadRequest, "invalidQuery", format, args...)
}

func notFound(format string, args ...any) *apiError {
	return newError(http.StatusNotFound, "notFound", format, args...)
}

func duplicate(what, id string) *apiError {
	return newError(http.StatusConflict, "duplicate", "Already Exists: %s %s", what, id)
}

func unsupported(what string) *apiError {
	return invalid("The local BigQuery does not support %s", what)
}

func unavailable() *apiError {
	return newError(http.StatusServiceUnavailable, "backendError", "The service is currently unavailable.")
}

// asAPIError gives any error the status and reason that BigQuery would.
func asAPIError(err error) *apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e
	}
	if e, ok := errors.AsType[*store.NotFoundError](err); ok {
		return notFound("%v", e)
	}
	if e, ok := errors.AsType[*googlesql.Error](err); ok {
		return invalidQuery("%v", e)
	}
	if e, ok := errors.AsType[*value.Refusal](err); ok {
		return invalid("%v", e).at(e.Field)
	}
	if errors.Is(err, store.ErrClosed) {
		return unavailable()
	}
	return newError(http.StatusInternalServerError, "internalError", "%v", err)
}

var statusNames = map[int]string{
	http.StatusBadRequest: "INVALID_ARGUMENT", http.StatusForbidden: "PERMISSION_DENIED", http.StatusNotFound: "NOT_FOUND",
	http.StatusConflict: "ALREADY_EXISTS", http.StatusPreconditionFailed: "FAILED_PRECONDITION",
	http.StatusInternalServerError: "INTERNAL", http.StatusServiceUnavailable: "UNAVAILABLE",
}

type errorEnvelope struct {
	Error errorBody `json:"error"`
}

type errorBody struct {
	Code    int         `json:"code"`
	Message string      `json:"message"`
	Errors  []errorItem `json:"errors"`
	Status  string      `json:"status"`
}

type errorItem struct {
	Message  string `json:"message"`
	Domain   string `json:"domain"`
	Reason   string `json:"reason"`
	Location string `json:"location,omitempty"`
}

func writeError(w http.ResponseWriter, err error) {
	e := asAPIError(err)
	item := errorItem{e.message, "global", e.reason, e.location}
	writeJSON(w, e.code, errorEnvelope{errorBody{e.code, e.message, []errorItem{item}, statusNames[e.code]}})
}

// allow checks that the table is reachable and that the caller has a permission on it.
func (s *Server) allow(permission string, ref store.Ref) error {
	c := s.Control()
	switch {
	case c.down(ref.Table):
		return unavailable()
	case !c.denies(permission, ref.Table):
		return nil
	case ref.Dataset == "":
		return newError(http.StatusForbidden, "accessDenied",
			"Access Denied: Project %s: User does not have %s permission in project %[1]s.", ref.Project, permission)
	case ref.Table == "":
		return newError(http.StatusForbidden, "accessDenied",
			"Access Denied: Dataset %s: Permission %s denied on dataset %[1]s (or it may not exist).", ref, permission)
	}
	return newError(http.StatusForbidden, "accessDenied",
		"Access Denied: Table %s: Permission %s denied on table %[1]s (or it may not exist).", ref, permission)
}
