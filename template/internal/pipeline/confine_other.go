//go:build !linux

package pipeline

import "errors"

const canConfine = false

func confineListener() (port int, err error) { return 0, errors.ErrUnsupported }
