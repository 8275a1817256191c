package config_test

import (
	"fmt"
	"log"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
)

func ExampleLoad() {
	values, err := config.Load(map[string]string{"GOCCL_BUFFSIZE": "16M"})
	if err != nil {
		log.Fatal(err)
	}
	setting, _ := values.Lookup("GOCCL_BUFFSIZE")
	fmt.Println(config.Get(values, param.BuffSize), setting.Value, setting.Source)
	// Output: 16777216 16MiB option
}

func ExampleBind() {
	_, err := config.Bind(param.Key[bool]("GOCCL_BUFFSIZE"))
	fmt.Println(err)
	// Output: GOCCL_BUFFSIZE is read as int64, not as bool
}
