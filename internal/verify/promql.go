package verify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"belay/internal/fault"
	"belay/internal/profile"
)

type sample struct {
	Metric labels.Set `json:"metric"`
	// Value is a time and a number in a string.
	Value [2]json.RawMessage `json:"value"`
}

func (k checker) runPromQL(ctx context.Context) (seen string, err error) {
	conn, err := k.connect(ctx, k.PromQL.Endpoint)
	if err != nil {
		return "", err
	}
	query := conn.address.Query()
	query.Set("query", k.PromQL.Query)
	conn.address = conn.address.JoinPath("api/v1/query")
	conn.address.RawQuery = query.Encode()
	err = within(ctx, k.limit(), func(ctx context.Context) error {
		status, body, err := conn.get(ctx)
		if err != nil {
			return err
		}
		samples, warnings, err := readSamples(status, body)
		if err != nil {
			return fmt.Errorf("%s: %w", conn.name, err)
		}
		seen = fmt.Sprintf("the query returns %d samples, all within bounds", len(samples))
		if len(warnings) > 0 {
			seen += ", but they may not be all, since it warns: " + strings.Join(warnings, "; ")
		}
		return judgeSamples(samples, *k.PromQL)
	})
	return seen, err
}

// readSamples reads the reply to an instant query. A query that can never give samples is bad input.
func readSamples(status int, body []byte) (samples []sample, warnings []string, err error) {
	var reply struct {
		Status    string   `json:"status"`
		ErrorType string   `json:"errorType"`
		Error     string   `json:"error"`
		Warnings  []string `json:"warnings"`
		Data      struct {
			ResultType string          `json:"resultType"`
			Result     json.RawMessage `json:"result"`
		} `json:"data"`
	}
	switch err := json.Unmarshal(body, &reply); {
	case err != nil || reply.Status == "":
		return nil, nil, fmt.Errorf("it answers %d, and not as Prometheus does", status)
	case reply.ErrorType == "bad_data":
		return nil, nil, fault.BadInput("the query is refused: %s", reply.Error)
	case reply.Status != "success":
		return nil, nil, fmt.Errorf("the query fails: %s", reply.Error)
	case reply.Data.ResultType == "scalar":
		samples = make([]sample, 1)
		return samples, reply.Warnings, json.Unmarshal(reply.Data.Result, &samples[0].Value)
	case reply.Data.ResultType != "vector":
		return nil, nil, fault.BadInput("the query gives a %s, and must give an instant vector or a scalar", reply.Data.ResultType)
	}
	err = json.Unmarshal(reply.Data.Result, &samples)
	return samples, reply.Warnings, err
}

func judgeSamples(samples []sample, check profile.PromQLCheck) error {
	if len(samples) == 0 {
		return errors.New("the query returns no sample")
	}
	for _, s := range samples {
		var text string
		_ = json.Unmarshal(s.Value[1], &text) // A histogram has no value, and fails below.
		switch value, err := strconv.ParseFloat(text, 64); {
		case err != nil || math.IsNaN(value):
			return fmt.Errorf("sample {%s} is not a number", s.Metric)
		case check.Min != nil && value < *check.Min:
			return fmt.Errorf("sample {%s} is %g, under the minimum of %g", s.Metric, value, *check.Min)
		case check.Max != nil && value > *check.Max:
			return fmt.Errorf("sample {%s} is %g, over the maximum of %g", s.Metric, value, *check.Max)
		}
	}
	return nil
}
