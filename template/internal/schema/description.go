package schema

import (
	"strings"
	"unicode/utf8"

	"github.com/driftsink/driftsink/template/internal/message"
)

// The lines that driftsink keeps in column descriptions. They are the only
// registry of which column holds which path.
const (
	SourceLine   = "Source: "
	SiblingLine  = "Sibling of: "
	UpgradedLine = "Upgraded: "
)

const (
	maxDescription = 1024
	maxSource      = maxDescription - len(SourceLine)
)

// Source returns the text that records a path. A path too long for a
// description is cut, and gets a hash of the whole as its last key.
func Source(path message.Path) string { return SourceOf(path, []byte(path.String())) }

// SourceOf is Source for a caller that has the path's text.
func SourceOf(path message.Path, text []byte) string {
	if len(text) <= maxSource || len(text) <= utf8.UTFMax*maxSource && utf8.RuneCount(text) <= maxSource {
		return string(text)
	}
	return cutSource(path, text, maxSource-100)
}

func cutSource(path message.Path, text []byte, room int) string {
	cut := []byte{'$'}
	for _, key := range path {
		// An escape takes up to six characters.
		part := firstRunes(key, max(room-utf8.RuneCount(cut), 0)/6)
		longer := message.AppendKey(cut, []byte(firstRunes(key, room)))
		if utf8.RuneCount(longer) > room {
			cut = message.AppendKey(cut, []byte(part))
			break
		}
		cut = longer
	}
	hash := longHash(text)
	return string(cut) + ".cut_" + hash[8:] + "_" + hash[:8]
}

// sourceIn returns the path on a description's source line, or nil. A user's
// own line such as "Source: the billing system" is not one.
func sourceIn(description string) message.Path {
	for text := range strings.Lines(description) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(text), SourceLine); ok {
			if path, err := message.ParsePath(rest); err == nil {
				return path
			}
		}
	}
	return nil
}

// line returns what follows prefix on the first line of a description that starts with it.
func line(description, prefix string) string {
	for text := range strings.Lines(description) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(text), prefix); ok {
			return strings.TrimSpace(rest)
		}
	}
	return ""
}

// withLine adds a line to a description, if there is room.
func withLine(description, text string) string {
	if longer := description + "\n" + text; utf8.RuneCountInString(longer) <= maxDescription {
		return longer
	}
	return description
}

// isCut reports whether a source ends as cutSource ends it.
func isCut(source string) bool {
	const tail = len(".cut_") + 16 + 1 + 8
	return len(source) > tail && strings.HasPrefix(source[len(source)-tail:], ".cut_")
}
