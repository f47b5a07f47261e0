// Package extract reads a field, such as a producer's name, from a record, and writes one to a JSON value.
//
// A name is found in up to four steps: a header, the key or the value is picked; a path is followed into it; the bytes
// are decoded into the text that people write; and a part of that is cut out.
package extract

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fairway/fairway/pkg/config"
)

const maxElse = 10

// Field says where in a record a name is.
type Field struct {
	Header string `key:"header" doc:"The name is this header's value; the last one, if the header repeats."`
	Key    bool   `key:"key" doc:"The name is the record's key."`
	JSON   string `key:"json" doc:"The name is at this [path](records.md#paths) in the JSON of the value, or of the header or key if one is named."`

	MessagePack    string  `key:"msgpack" once:"true" doc:"The same as json, for MessagePack."`
	Path           string  `key:"field" once:"true" doc:"The same as json, for Avro, Protobuf or JSON. It needs a registry or descriptorFile."`
	DescriptorFile string  `key:"descriptorFile" once:"true" doc:"For Protobuf without a registry: what protoc --include_imports --descriptor_set_out writes."`
	Message        string  `key:"message" once:"true" doc:"The records' message in that file, as in shop.Order."`
	Encoding       string  `key:"encoding" once:"true" doc:"How the name is written, if not as text: json (in quotes), uuid (16 bytes), integer (big-endian) or hex (any bytes)."`
	Separator      string  `key:"separator" once:"true" doc:"The name is only a part of that, between these."`
	Part           int     `key:"part" once:"true" doc:"Which part: 1, if unset, is the first, and -1 the last."`
	Regexp         string  `key:"regexp" once:"true" doc:"Or the name is what this matches, or what its one group does."`
	Else           []Field `key:"else" once:"true" doc:"Other places, with the same settings, for records that have no name there. The first that has one wins."`
}

// IsSet reports whether an optional Field has any setting.
func (f Field) IsSet() bool {
	_, path := f.Route()
	return f.Key || f.Part != 0 || len(f.Else) > 0 ||
		cmp.Or(f.Header, path, f.DescriptorFile, f.Message, f.Encoding, f.Separator, f.Regexp) != ""
}

// Route returns the field's path, if it has one, and the name of the setting that holds it.
func (f Field) Route() (setting, path string) {
	switch {
	case f.Path != "":
		return "field", f.Path
	case f.MessagePack != "":
		return "msgpack", f.MessagePack
	default:
		return "json", f.JSON
	}
}

// FollowsFromKey reports whether records with one key are sure to have one name.
func (f Field) FollowsFromKey() bool {
	return f.Key && f.Path == "" &&
		!slices.ContainsFunc(f.Else, func(other Field) bool { return !other.FollowsFromKey() })
}

// Check reports what is wrong with a Field that is found at key in the config.
func (f Field) Check(faults *config.Faults, key string) {
	f.checkPlace(faults, key)
	f.checkText(faults, key)
	faults.Require(len(f.Else) <= maxElse, key+".else", fmt.Sprintf("may have up to %d places", maxElse))
	for i, other := range f.Else[:min(len(f.Else), maxElse)] {
		key := fmt.Sprintf("%s.else[%d]", key, i)
		faults.Require(len(other.Else) == 0, key+".else", "can't be nested; list all the places in the first else")
		other.Else = nil
		other.Check(faults, key)
	}
}

func (f Field) checkPlace(faults *config.Faults, key string) {
	setting, path := f.Route()
	faults.Require(f.Header != "" || f.Key || path != "", key, "needs header, key, json or field")
	faults.Require(f.Header == "" || !f.Key, key, "may have header or key, not both; else takes further places")
	faults.Require(f.JSON+f.MessagePack+f.Path == path, key, "may have only one of json, msgpack and field")
	faults.Require(f.Header == "" || f.Path == "", key+".field",
		"is for the value or the key; a header can only hold json or msgpack")
	faults.Require((f.DescriptorFile == "") == (f.Message == ""), key, "descriptorFile and message go together")
	faults.Require(f.DescriptorFile == "" || f.Path != "", key+".field", "is needed with a descriptorFile")
	if path == "" {
		return
	}
	pathKey := key + "." + setting
	steps, err := parsePath(path)
	if err != nil {
		faults.Add(pathKey, err.Error())
		return
	}
	if f.DescriptorFile == "" || f.Message == "" {
		return
	}
	message, err := loadMessage(f.DescriptorFile, f.Message)
	if err != nil {
		faults.Add(key+".descriptorFile", err.Error())
	} else if _, err := protobufReader(message, steps); err != nil {
		faults.Add(pathKey, err.Error())
	}
}

func (f Field) checkText(faults *config.Faults, key string) {
	_, known := decodings[strings.ToLower(f.Encoding)]
	faults.Require(known, key+".encoding", "must be text, json, uuid, integer or hex")
	faults.Require(f.Part == 0 || f.Separator != "", key+".separator", "is needed with part")
	faults.Require(f.Separator == "" || f.Regexp == "", key, "may have separator or regexp, not both")
	if pattern, err := regexp.Compile(f.Regexp); err != nil {
		faults.Add(key+".regexp", err.Error())
	} else {
		faults.Require(pattern.NumSubexp() <= 1, key+".regexp", "may have one group; start the others with (?:")
	}
}

// String is also stored with the spool, which is read from the source again if it changes.
func (f Field) String() string {
	text := f.place()
	if f.Encoding != "" {
		text += " as " + strings.ToLower(f.Encoding)
	}
	switch {
	case f.Separator != "":
		text = fmt.Sprintf("part %d between %q of %s", cmp.Or(f.Part, 1), f.Separator, text)
	case f.Regexp != "":
		text = fmt.Sprintf("what %q matches in %s", f.Regexp, text)
	}
	for _, other := range f.Else {
		text += ", or else " + other.String()
	}
	return text
}

func (f Field) place() string {
	var path, within string
	switch {
	case f.JSON != "":
		path = fmt.Sprintf("the JSON field %q", f.JSON)
	case f.MessagePack != "":
		path = fmt.Sprintf("the MessagePack field %q", f.MessagePack)
	case f.Message != "":
		path = fmt.Sprintf("the field %q of %s", f.Path, f.Message)
	case f.Path != "":
		path = fmt.Sprintf("the field %q", f.Path)
	}
	switch {
	case f.Key:
		within = "the key"
	case f.Header != "":
		within = fmt.Sprintf("the header %q", f.Header)
	}
	if path != "" && within != "" {
		return path + " in " + within
	}
	return path + within
}
