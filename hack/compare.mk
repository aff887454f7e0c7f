COMPARE_RESULTS := $(CURDIR)/bin/compare
COMPARE_TEST = BELAY_E2E_FULL=1 BELAY_E2E_RESULTS=$(COMPARE_RESULTS) go test -vet=off -tags e2e -count 1 ./e2e/failures

.PHONY: compare

# The table is printed even when a case fails, since it shows which.
compare: build ## Run the table of failures through plain Helm and through Belay, and print both columns
	@go mod download
	rm -rf $(COMPARE_RESULTS) && mkdir -p $(COMPARE_RESULTS)
	status=0; hack/sandbox.sh with env $(COMPARE_TEST) -parallel 8 -timeout 6h -run '^Test(PlainHelm|Belay)$$/$(CASES)' || status=$$?; \
	$(COMPARE_TEST) -run '^TestComparison$$' >/dev/null; \
	cat $(COMPARE_RESULTS)/comparison.md; \
	exit $$status
