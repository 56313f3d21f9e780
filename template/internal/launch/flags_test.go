package launch

import (
	"flag"
	"maps"
	"slices"
	"testing"
)

func TestParseFlags(t *testing.T) {
	tests := []struct {
		name    string
		args    []string
		want    map[string]string
		unknown []string
		stray   int
		faults  []string
	}{
		{
			name: "every spelling",
			args: []string{"--project=a=b", "-num_workers", "-1", "--update"},
			want: map[string]string{"project": "a=b", "num_workers": "-1", "update": "true"},
		},
		{
			name:    "unknown flags hide none that follow",
			args:    []string{"--new=1", "--newer", "secret", "--newest", "--project", "p", "--last"},
			want:    map[string]string{"project": "p"},
			unknown: []string{"new", "newer", "newest", "last"},
		},
		{
			name: "the launcher's streaming flags pass in silence",
			args: []string{"--streaming", "--enable_streaming_engine=true", "--streaming", "true"},
		},
		{
			name: "empty values keep the defaults",
			args: []string{"--num_workers=", "--update=", "--project", "", "--labels="},
		},
		{
			name: "a boolean takes only a boolean", stray: 2,
			args: []string{"--update", "false", "--update", "now", "--", "--project=p"},
			want: map[string]string{"update": "true", "project": "p"},
		},
		{
			name: "collections add up",
			args: []string{"--experiments=a,b", "--experiments=c", `--labels={"x":"1"}`, "--labels=y=2,z"},
			want: map[string]string{"experiments": "a,b,c", "labels": `{"x":"1","y":"2","z":""}`},
		},
		{
			name: "all faults are named",
			args: []string{"--num_workers=many", "--labels={", "--project"},
			faults: []string{
				`num_workers: invalid value "many": parse error`,
				`labels: invalid value "{": use a JSON object of strings, or a=b,c=d: unexpected end of JSON input`,
				"project: needs a value",
			},
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			set := flag.NewFlagSet("", flag.ContinueOnError)
			set.String("project", "", "")
			set.String("experiments", "", "")
			set.String("labels", "", "")
			set.Int64("num_workers", 0, "")
			set.Bool("update", false, "")

			result := parseFlags(test.args, set)
			got := map[string]string{}
			set.Visit(func(f *flag.Flag) { got[f.Name] = f.Value.String() })
			if !maps.Equal(got, test.want) {
				t.Errorf("set %v, want %v", got, test.want)
			}
			if !slices.Equal(result.unknown, test.unknown) || result.stray != test.stray || !slices.Equal(result.faults, test.faults) {
				t.Errorf("got %+v, want unknown %q, stray %d, faults %q", result, test.unknown, test.stray, test.faults)
			}
		})
	}
}
