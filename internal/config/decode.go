package config

import (
	"fmt"
	"reflect"
	"strings"
)

// defaulter is a config struct whose zero value is not its default.
type defaulter interface{ Defaults() }

// Decode fills the struct that dst points to from the keys named by its `toml` tags.
//
// Fields may be strings, booleans, numbers, any, this package's value types, structs, and
// pointers, slices and string-keyed maps of those. A struct with a Defaults method has it
// called first. A struct field is decoded even when its table is absent; a pointer stays nil.
// A value of the wrong type is recorded as an error and leaves its field alone.
func (t *Table) Decode(dst any) {
	if d, ok := dst.(defaulter); ok {
		d.Defaults()
	}
	target := reflect.ValueOf(dst).Elem()
	for field, value := range target.Fields() {
		if field.Type == reflect.TypeFor[*Table]() {
			value.Set(reflect.ValueOf(t))
		} else if key := field.Tag.Get("toml"); key != "" {
			t.decodeKey(key, value)
		}
	}
}

func (t *Table) decodeKey(key string, dst reflect.Value) {
	t.claimed[key] = true
	if credential, ok := dst.Addr().Interface().(*Credential); ok {
		*credential = t.credential(key)
		return
	}
	value, present := t.values[key]
	if present {
		if want := t.assign(key, value, dst); want != "" {
			t.Errorf(key, "must be %s, not %s", want, describe(value))
			present = false
		}
	}
	if !present && dst.Kind() == reflect.Struct {
		t.assign(key, map[string]any{}, dst)
	}
}

// assign stores value in dst, or says what it should have been.
func (t *Table) assign(key string, value any, dst reflect.Value) (want string) {
	if scalar, ok := dst.Addr().Interface().(scalar); ok {
		return scalar.set(t, key, value)
	}
	switch dst.Kind() {
	case reflect.Pointer:
		dst.Set(reflect.New(dst.Type().Elem()))
		return t.assign(key, value, dst.Elem())
	case reflect.Struct:
		values, ok := value.(map[string]any)
		if !ok {
			return "a table, written " + t.header(key)
		}
		t.subtables(key, []map[string]any{values}, false)[0].Decode(dst.Addr().Interface())
		return ""
	case reflect.Slice:
		return t.assignList(key, value, dst)
	case reflect.Map:
		return t.assignMap(key, value, dst)
	default:
		return assignPlain(value, dst)
	}
}

func assignPlain(value any, dst reflect.Value) (want string) {
	source := reflect.ValueOf(value)
	var ok bool
	switch {
	case dst.Kind() == reflect.Interface:
		ok = true
	case dst.Kind() == reflect.String:
		ok, want = source.Kind() == reflect.String, "text in quotes"
	case dst.Kind() == reflect.Bool:
		ok, want = source.Kind() == reflect.Bool, "true or false, without quotes"
	case dst.CanFloat():
		ok, want = source.CanFloat() || source.CanInt(), "a number, without quotes"
	default:
		ok, want = source.CanInt() && !dst.OverflowInt(source.Int()), "a whole number, without quotes"
	}
	if !ok {
		return want
	}
	dst.Set(source.Convert(dst.Type()))
	return ""
}

func (t *Table) assignList(key string, value any, dst reflect.Value) (want string) {
	element := dst.Type().Elem()
	ofTables := element.Kind() == reflect.Struct && !reflect.PointerTo(element).Implements(reflect.TypeFor[scalar]())
	want = `a list, such as ["a", "b"]`
	if ofTables {
		want = "a list of tables, each written [" + t.header(key) + "]"
	}
	items := reflect.ValueOf(value)
	if items.Kind() != reflect.Slice {
		return want
	}
	list := reflect.MakeSlice(dst.Type(), items.Len(), items.Len())
	var tables []map[string]any
	for i := range items.Len() {
		item := items.Index(i).Interface()
		values, isTable := item.(map[string]any)
		if ofTables && !isTable {
			return want
		}
		if ofTables {
			tables = append(tables, values)
		} else if want := t.assign(key, item, list.Index(i)); want != "" {
			t.Errorf(key, "item %d must be %s, not %s", i+1, want, describe(item))
		}
	}
	for i, table := range t.subtables(key, tables, true) {
		table.Decode(list.Index(i).Addr().Interface())
	}
	dst.Set(list)
	return ""
}

func (t *Table) assignMap(key string, value any, dst reflect.Value) (want string) {
	values, ok := value.(map[string]any)
	if !ok {
		return `a table, such as { NAME = "value" }`
	}
	dst.Set(reflect.MakeMap(dst.Type()))
	for name, item := range values {
		element := reflect.New(dst.Type().Elem()).Elem()
		if want := t.assign(key+"."+name, item, element); want != "" {
			t.Errorf(key+"."+name, "must be %s, not %s", want, describe(item))
		}
		dst.SetMapIndex(reflect.ValueOf(name), element)
	}
	return ""
}

func (t *Table) header(key string) string {
	return "[" + strings.TrimPrefix(t.path+"."+key, ".") + "]"
}

// describe names a value's type. It never quotes text, which may be a credential.
func describe(value any) string {
	switch value.(type) {
	case string:
		return "text"
	case bool, float64:
		return fmt.Sprint(value)
	case int64:
		return "a number"
	case map[string]any:
		return "a single table"
	case []any, []map[string]any:
		return "a list"
	default:
		return "a date or time"
	}
}
