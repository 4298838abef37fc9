package artifacts

import (
	"fmt"
	"mime"
	"path"
	"regexp"
	"strings"
)

const (
	maxNameLength      = 128
	maxExtensionLength = 16
	unknownMIME        = "application/octet-stream"
)

var (
	unsafeInName = regexp.MustCompile(`[^A-Za-z0-9._-]`)
	plainMIME    = regexp.MustCompile(`^[a-z0-9][a-z0-9.+_-]{0,63}/[a-z0-9][a-z0-9.+_-]{0,127}$`)

	// The system's table sorts odd spellings first, such as .jfif for a photo.
	usualExtensions = map[string]string{
		"image/jpeg": ".jpg", "text/plain": ".txt", "text/html": ".html", "text/markdown": ".md",
		"audio/ogg": ".ogg", "audio/mpeg": ".mp3", "video/mp4": ".mp4", unknownMIME: "",
	}
)

// SafeMIME returns a media type that is safe in a header. With none given, name decides.
func SafeMIME(mediaType, name string) string {
	if mediaType == "" {
		mediaType = mime.TypeByExtension(path.Ext(name))
	}
	mediaType, _, _ = strings.Cut(mediaType, ";")
	if mediaType = strings.ToLower(strings.TrimSpace(mediaType)); !plainMIME.MatchString(mediaType) {
		return unknownMIME
	}
	return mediaType
}

// SafeName returns a bare file name of at most 128 letters, digits, dots, dashes and
// underscores. A file with no usable name is called after its position, counted from 1.
func SafeName(name, mediaType string, position int) string {
	name = name[strings.LastIndexAny(name, `/\`)+1:]
	name = strings.TrimLeft(unsafeInName.ReplaceAllString(strings.TrimSpace(name), "_"), ".")
	if name == "" {
		name = fmt.Sprintf("attachment-%d", position)
	}
	if path.Ext(name) == "" {
		name += extensionFor(mediaType)
	}
	return withSuffix(name, "")
}

func extensionFor(mediaType string) string {
	if extension, ok := usualExtensions[mediaType]; ok {
		return extension
	}
	if extensions, _ := mime.ExtensionsByType(mediaType); len(extensions) > 0 {
		return unsafeInName.ReplaceAllString(extensions[0], "_")
	}
	return ""
}

// withSuffix puts suffix before the extension, and shortens the stem to fit.
func withSuffix(name, suffix string) string {
	extension := path.Ext(name)
	if len(extension) > maxExtensionLength {
		extension = ""
	}
	stem := strings.TrimSuffix(name, extension)
	return stem[:min(len(stem), maxNameLength-len(suffix)-len(extension))] + suffix + extension
}

// Describe lists files for a channel that cannot carry them. It never shows a path.
func Describe(files []File) string {
	var list strings.Builder
	list.WriteString("Attachments:")
	for _, file := range files {
		fmt.Fprintf(&list, "\n- %s: %s (%d bytes)", file.MIME, file.Name, file.Size)
		if file.Caption != "" {
			list.WriteString(" - " + file.Caption)
		}
	}
	return list.String()
}
