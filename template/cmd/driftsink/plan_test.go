package main

import (
	"strings"
	"testing"
)

func TestPlanChecksAgainstItsOwnSchema(t *testing.T) {
	newProcess(t, "plan", exampleOrders).expect(t, 0, "130 messages: 129 rows, 1 dead letter", "total__float", "orders.jsonl:122")
	whole := tempFile(t, newProcess(t, "plan", "--print-schema", exampleOrders).expect(t, 0))
	newProcess(t, "plan", "--check", "--schema", whole, exampleOrders).expect(t, 0, "unchanged")
	newProcess(t, "plan", "--check", "--schema", whole, tempFile(t, `{"new": 1}`)).expect(t, 1, "$.new", "do not fit")

	rows := newProcess(t, "plan", "--rows", "--attribute", "from=shop", "-")
	rows.Stdin = strings.NewReader("{\"a\":{\"b\":1}}\n{\n")
	out := rows.expect(t, 0, "dead letter: invalid_json: standard input:2")
	if strings.Count(out, "\n") != 1 || !strings.HasSuffix(out, `"_attributes":{"from":"shop"},"a_b":1}`+"\n") {
		t.Errorf("the rows are %s", out)
	}
}

func TestPlanAndReplayRefuseWrongUsage(t *testing.T) {
	for want, args := range map[string][]string{
		"no such file":           {"plan", "missing.jsonl"},
		"bq show --schema":       {"plan", "--schema", exampleOrders, exampleOrders},
		"--online needs":         {"plan", "--online", exampleOrders},
		"is neither events":      {"plan", "--table", "other", exampleOrders},
		"want one of":            {"replay", "--reason", "frozen"},
		"want a time":            {"replay", "--since", "yesterday"},
		"must be before --until": {"replay", "--since", "1h", "--until", "2h"},
		"want a number above 0":  {"replay", "--rate", "0"},
	} {
		newProcess(t, args...).expect(t, 2, want)
	}
}
