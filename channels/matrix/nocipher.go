//go:build !goolm

package matrix

import "context"

const errPlainBuild noCipher = "this build of Calciforge has no encryption; use a release, or build with -tags goolm"

func openCipher(context.Context, *session) (cipher, error) { return nil, errPlainBuild }

func checkCipher(context.Context, *session) error { return errPlainBuild }
