package verify

import (
	"errors"
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
)

// costLimit is the API server's limit for one validation rule.
const costLimit = 1_000_000

// condition is a canary's compiled until.
type condition struct{ program cel.Program }

func compile(expression string) (condition, error) {
	env, err := cel.NewEnv(cel.Variable("self", cel.DynType), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings(), ext.Lists(), ext.Sets())
	if err != nil {
		return condition{}, err
	}
	ast, issues := env.Compile(expression)
	if issues.Err() != nil {
		return condition{}, issues.Err()
	}
	if output := ast.OutputType(); output != cel.BoolType && output != cel.DynType {
		return condition{}, fmt.Errorf("it gives %s, and must give true or false", output)
	}
	program, err := env.Program(ast, cel.CostLimit(costLimit))
	return condition{program}, err
}

// unmet says why the object does not meet the condition yet, or returns nil if it does.
func (c condition) unmet(object map[string]any) error {
	value, _, err := c.program.Eval(map[string]any{"self": object})
	if err != nil {
		return err
	}
	met, isBool := value.Value().(bool)
	switch {
	case !isBool:
		return fmt.Errorf("it gives %s, and must give true or false", value.Type().TypeName())
	case !met:
		return errors.New("it is false")
	}
	return nil
}
