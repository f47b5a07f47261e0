// Package leave takes the relay out of the path, by giving its consumer groups their offsets on the source.
package leave
