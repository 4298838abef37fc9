package secrets_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/internal/secrets"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

func TestLookupTriesTheEnvironmentThenTheStoreThenFnox(t *testing.T) {
	home := t.TempDir()
	script := "#!/bin/sh\n[ \"$1\" = get ] && [ \"$2\" != NOWHERE ] && echo \"from-fnox\"\n"
	if err := os.WriteFile(filepath.Join(home, "fnox"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", home)
	t.Setenv("FIRST", "from-environment")
	resolver := secrets.NewResolver(home)
	if err := secrets.NewStore(home).Set(map[string]string{"FIRST": "from-store", "SECOND": "from-store"}, false); err != nil {
		t.Fatal(err)
	}
	got, err := resolver.Expand("{{secret:FIRST}} {{secret:SECOND}} {{secret:second}}")
	if want := "from-environment from-store from-fnox"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if _, err := resolver.Lookup("NOWHERE"); err == nil || !strings.Contains(err.Error(), "NOWHERE") {
		t.Errorf("a missing secret gave %v", err)
	}
}

func TestWritersAtOnceLoseNothing(t *testing.T) {
	home := t.TempDir()
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			if err := secrets.NewStore(home).Set(map[string]string{fmt.Sprint("N", i): "value"}, false); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if names, err := secrets.NewStore(home).Names(); len(names) != 16 {
		t.Errorf("got %v, %v", names, err)
	}
}

func TestAStoreWithoutItsKeyIsNeverOverwritten(t *testing.T) {
	home := t.TempDir()
	key := filepath.Join(home, "state", "secrets.key")
	store := secrets.NewStore(home)
	if store.Set(map[string]string{"OLD": "kept"}, false) != nil || os.Rename(key, key+".away") != nil {
		t.Fatal("cannot set the store up")
	}
	if err := store.Set(map[string]string{"NEW": "value"}, true); err == nil || !strings.Contains(err.Error(), "needs its key") {
		t.Errorf("got %v", err)
	}
	if err := os.Rename(key+".away", key); err != nil {
		t.Fatal(err)
	}
	if value, err := secrets.NewResolver(home).Lookup("OLD"); value != "kept" {
		t.Errorf("got %q, %v", value, err)
	}
}

func TestDotenvFilesReadAsTheirAuthorsMeant(t *testing.T) {
	got, err := secrets.ParseDotenv("# keys\r\n\r\nexport A=pa$$word#1 # note\r\n B = 'x \"y\" $Z'\r\nEMPTY=\r\nC=\"one\\ntwo\r\nthree\"\r\nD=a=b")
	if want := map[string]string{"A": "pa$$word#1", "B": `x "y" $Z`, "C": "one\ntwo\nthree", "D": "a=b"}; !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"hunter2", `B="hunter2`, "B=“hunter2”", "A=hunter2", `B="hunter2" more`} {
		if _, err := secrets.ParseDotenv("A=1\n" + bad); err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", bad, err)
		}
	}
}

func TestAnyValueSurvivesDoubleQuotes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringN(1, -1, -1).Filter(func(s string) bool { return !strings.Contains(s, "\r") }).Draw(t, "value")
		got, err := secrets.ParseDotenv(`A="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + "\"\nB=b")
		if got["A"] != value || got["B"] != "b" {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func FuzzParseDotenv(f *testing.F) {
	f.Add("export A='b'\n# c\nD=\"e\\n\"")
	f.Fuzz(func(t *testing.T, text string) {
		if values, err := secrets.ParseDotenv(text); (err == nil) != (len(values) > 0) {
			t.Errorf("got %q, %v", values, err)
		}
	})
}

func TestListingNamesDoesNotKeepANewValueFromBeingMasked(t *testing.T) {
	home := t.TempDir()
	resolver := secrets.NewResolver(home)
	check.Must(t, secrets.NewStore(home).Set(map[string]string{"LATER": "stored-later-1"}, false))
	_, err := resolver.Store.Names()
	check.Must(t, err)
	resolver.Refresh()
	check.Equal(t, resolver.Hide("stored-later-1"), secrets.Mask)
}

func TestImportedSettingsAreMaskedOnlyOnceUsedAsSecrets(t *testing.T) {
	resolver := secrets.NewResolver(t.TempDir())
	values := map[string]string{"AWS_REGION": "us-east-1", "STAGE": "production", "PIN": "hunter2-42", "DB_HOST": "me:pw1@db"}
	if err := resolver.Set(values, false); err != nil {
		t.Fatal(err)
	}
	const text = "us-east-1 production hunter2-42 me:pw1@db"
	if got := resolver.Hide(text); got != "us-east-1 production [secret] [secret]" {
		t.Errorf("got %q", got)
	}
	if _, err := resolver.Lookup("STAGE"); err != nil || strings.Contains(resolver.Hide(text), "production") {
		t.Errorf("a used secret shows: %v", err)
	}
}
