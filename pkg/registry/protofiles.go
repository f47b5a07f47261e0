package registry

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	// Schemas import google/type/* without a reference. These put them beside google/protobuf/* in the global registry.
	_ "google.golang.org/genproto/googleapis/type/calendarperiod"
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/expr"
	_ "google.golang.org/genproto/googleapis/type/fraction"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/localized_text"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
)

const schemaPath = "(the schema)"

// CompileProto compiles the text of a .proto file as strictly as protoc. It may import Google's well-known types.
func CompileProto(ctx context.Context, text string) (protoreflect.FileDescriptor, error) {
	source := protocompile.SourceResolver{
		Accessor: protocompile.SourceAccessorFromMap(map[string]string{schemaPath: text}),
	}
	files, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(&source)}).Compile(ctx, schemaPath)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

// confluentTypes are imported without a reference too.
var confluentTypes = map[string]string{
	"confluent/type/decimal.proto": `syntax = "proto3"; package confluent.type;
		message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
	"confluent/type/variant.proto": `syntax = "proto3"; package confluent.type;
		message Variant { bytes metadata = 1; bytes value = 2; }`,
	"confluent/types/decimal.proto": `syntax = "proto3"; import public "confluent/type/decimal.proto";`,
}

// parseProto reads a registry's schema. Registries take files that protoc would refuse, so it asks only for what a
// reader needs: the fields and their types. Custom options are passed over, and an import that is nowhere to be had
// counts as empty. That is all that it takes for files of options, such as confluent/meta.proto.
func parseProto(text string, imports []imported) (*Messages, error) {
	files := protoFiles{sources: maps.Clone(confluentTypes)}
	for _, other := range imports {
		files.sources[other.name] = other.text
	}
	files.sources[schemaPath] = text
	file, err := files.link(schemaPath, 0)
	if err != nil {
		return nil, err
	}
	return MessagesOf(file), nil
}

type protoFiles struct {
	sources map[string]string // by path
	linked  protoregistry.Files
}

func (p *protoFiles) link(path string, depth int) (protoreflect.FileDescriptor, error) {
	if file, err := p.linked.FindFileByPath(path); err == nil {
		return file, nil
	}
	if file, err := protoregistry.GlobalFiles.FindFileByPath(path); err == nil && strings.HasPrefix(path, "google/") {
		return file, p.linked.RegisterFile(file)
	}
	if depth > len(p.sources) {
		return nil, fmt.Errorf("%s imports itself", path)
	}
	unlinked, err := describe(path, p.sources[path])
	if err != nil {
		return nil, err
	}
	unlinked.Name, unlinked.Service, unlinked.Extension = &path, nil, nil
	for _, other := range unlinked.GetDependency() {
		if _, err := p.link(other, depth+1); err != nil {
			return nil, err
		}
	}
	file, err := protodesc.NewFile(unlinked, &p.linked)
	if err != nil {
		return nil, err
	}
	return file, p.linked.RegisterFile(file)
}

func describe(path, source string) (*descriptorpb.FileDescriptorProto, error) {
	// Some clients register a file's descriptor in base64, and not every registry turns that back into text.
	var file descriptorpb.FileDescriptorProto
	if data, err := base64.StdEncoding.DecodeString(source); err == nil && proto.Unmarshal(data, &file) == nil {
		return &file, nil
	}
	problems := reporter.NewHandler(nil)
	tree, err := parser.Parse(path, strings.NewReader(source), problems)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.ResultFromAST(tree, false, problems)
	if err != nil {
		return nil, err
	}
	_, err = options.InterpretUnlinkedOptions(parsed) // Protobuf's own, such as json_name
	return parsed.FileDescriptorProto(), err
}
