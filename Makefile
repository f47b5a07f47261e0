VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PORT ?= 9092
TARGETS ?= linux/amd64 linux/arm64 darwin/arm64
FUZZTIME ?= 20s
FAULTS ?= 200
RECORDS ?= 5000000
KILLS ?= 100
SEED ?= 1
WORKERS ?= $(shell getconf _NPROCESSORS_ONLN)
IMAGE ?= localhost/fairway:dev
RELEASED = da154de

BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-X github.com/fairway/fairway/pkg/service.version=$(VERSION)'
PACKAGES = ./... ./test/...
UNITS = ./... ./test/checker ./test/clients/timeline ./test/generated
BENCH = go test ./test/bench -run '^$$' -benchtime 1x -timeout 120m -bench ^Benchmark
E2E = go test -count 1 -parallel 4 -timeout 30m -v ./test/e2e -image '$(IMAGE)' -old-image '$(OLD_IMAGE)' -host '$(HOST_IP)' -context
SIMULATE = go run ./test/cmd/repeatable test -vet=off -count 1 ./test/simulation
KIND = go run sigs.k8s.io/kind@v0.33.0

.PHONY: help build dist demo test test-long days simulate integration jobs chaos chaos-lone kafka bench bench-clients bench-fairness bench-runtime bench-spool bench-generator bench-sampler bench-steering bench-topics bench-preview bench-commands fuzz lint generate
.PHONY: image chart kind-up kind-down e2e platforms

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Put the programs in bin/
	$(BUILD) -o bin/ ./services/...

dist: ## Put an archive for each of TARGETS, the chart and their checksums in dist/ (needs helm)
	rm -rf dist
	for target in $(TARGETS); do \
		name=fairway-$(VERSION)-$${target%/*}-$${target#*/}; \
		GOOS=$${target%/*} GOARCH=$${target#*/} $(BUILD) -o dist/$$name/bin/ ./services/... && \
		mkdir dist/$$name/deploy && cp -R README.md CHANGELOG.md docs helm dist/$$name && cp -R deploy/examples dist/$$name/deploy && \
		tar -C dist -czf dist/$$name.tar.gz $$name && rm -r dist/$$name || exit 1; done
	helm package helm/fairway --destination dist
	cd dist && shasum -a 256 *.tar.gz *.tgz >SHA256SUMS

demo: build ## Watch two small producers overtake a dump (needs only Go)
	@bin/fairwayctl demo

test: ## Run the quick tests, on embedded servers (needs only Go)
	go test -short -count 1 -parallel 8 ./test/integration $(UNITS) # the first mostly waits, so the others run beside it
	$(SIMULATE)

test-long: ## Run those under the race detector, and play the pacer's scenes and random days (needs a C compiler)
	CGO_ENABLED=1 go test -race -count 1 -parallel 8 $(UNITS) ./test/integration
	go test -count 1 ./services/fair-relay/internal/core # its scenes are left out under the race detector

days: ## Play 200 random days of each kind through the relay's core, beside an ideal fair queue (SEED= picks them)
	go test -count 1 -timeout 60m -v ./services/fair-relay/internal/core -run RandomDays -days 200 -first-day $(SEED)00000 -slack 0

simulate: FAULTS = 100000
simulate: ## Strike simulated replicas with FAULTS faults (a quarter of an hour on one core; SEED= is the first seed, WORKERS= run at once, LOG= a file)
	$(SIMULATE) -timeout 0 -v -run NoFault -faults $(FAULTS) -seed $(SEED) -workers $(WORKERS) -log '$(abspath $(LOG))'

integration: ## Run the suites on real Kafka, Redis and S3 (needs Java 17, Maven, redis-server, kcat, Chromium and micromamba)
	go test -count 1 -parallel 8 -timeout 20m ./test/integration -real

jobs: ## Verify real jobs of Kafka Streams and Flink on the generator's events (needs Java 17, Maven and micromamba; SEED= varies them)
	go test -count 1 -timeout 15m -v ./test/integration -real -jobs $(SEED) -run VerifyJudgesJobs

# The integration suite's core: delivery, crashes, the consumers' move, offsets, topics, steering and the other two services.
CORE = EveryRecordArrivesOnce|OddRecords|MarkersAndAborted|ARefusedRecordHolds|CompressedOutput|KillsLoseAndRepeatNothing|AFrozenOwner|ATakeoverFences
CORE := $(CORE)|AGroupGetsExactly|AConsumerThatWaitsForTheTarget|AThinProducerOvertakes|AResetReplaysOnce|WhatRetentionTookUnread|ASnapshotOutlives
CORE := $(CORE)|TopicsAreCreatedToMatch|AddedPartitions|ARecreatedSource|APauseOutlives|LeavingUnderLoad|TheDoctorPasses|TheCompanionGroupsLag
CORE := $(CORE)|ThreeSamplersHold|ReplicasOfARun
PLATFORM = go test -count 1 -parallel 6 -timeout 15m ./test/integration

platforms: ## Run the integration suite's core on Kafka 2.8.2 and 3.9.1 and on Redpanda's request versions, and fetch from followers on three racks
	$(PLATFORM) -real -kafka 2.8.2 -old -run '$(CORE)|Kafka28'
	$(PLATFORM) -real -kafka 3.9.1 -run '$(CORE)'
	$(PLATFORM) -real -redpanda 2025 -run '$(CORE)'
	$(PLATFORM) -real -redpanda 2024 -run '$(CORE)' -skip ARecreatedSource # which takes topic ids
	$(PLATFORM) -racks -run NearestReplica

chaos: ## Inject FAULTS faults into RECORDS records on three real brokers and S3 (SEED= picks them)
	go test -count 1 -timeout 120m -v ./test/chaos -run Chaos -faults $(FAULTS) -records $(RECORDS) -seed $(SEED)

chaos-lone: ## Kill a cluster's only broker KILLS times, under a relay and a sampler
	go test -count 1 -timeout 120m -v ./test/chaos -run LoneBroker -kills $(KILLS) -seed $(SEED)

kafka: ## Keep a real broker running on 127.0.0.1:9092 (PORT= changes it)
	@go build -o bin/dev/kafka ./test/cmd/kafka
	@exec bin/dev/kafka -port $(PORT)

bench: ## Measure the services beside their peers, and as they grow (half an hour)
	$(BENCH)'(Peers|Growth|Shapes)'

bench-clients: ## Judge the relay with workers on the common clients (over an hour; SCENES=regexp, TIMELINES=folder)
	$(BENCH)Clients -scenes '$(value SCENES)' -seed $(SEED) -timelines '$(abspath $(TIMELINES))'

bench-fairness: ## Measure waits, shares and takeover on real Kafka (a quarter of an hour)
	$(BENCH)Fairness

bench-runtime: ## Measure the brokers' load beside Kafka Streams, far brokers, 1,000 partitions and hard inputs (half an hour)
	$(BENCH)Runtime

bench-spool: ## Measure memory with ten million records, and a restore with and without a snapshot
	$(BENCH)Spool

bench-generator: ## Measure the generator's speed and target rate, and the report beside Flink (a quarter of an hour)
	$(BENCH)Generator

bench-sampler: ## Measure each way of sampling, a Redis call for each event, and tail decisions beside the collector (half an hour)
	$(BENCH)Sampler

bench-preview: ## Compare ten days' previews with the real relay, and measure the reading of history (half an hour)
	$(BENCH)Preview -seed $(SEED)

bench-steering: ## Measure rate limits, a pause and a purge on three replicas
	$(BENCH)Steering

bench-commands: ## Time fairwayctl's commands at a usual size, and at ten times that
	$(BENCH)Commands

bench-topics: ## Measure a relay with up to 2,000 topics, and a million stale or delayed records (half an hour)
	$(BENCH)'(Topics|Time)'

image: ## Build IMAGE with Docker (PLATFORMS=linux/amd64,linux/arm64 builds for both)
	docker build $(if $(PLATFORMS),--platform $(PLATFORMS)) --build-arg VERSION=$(VERSION) --tag $(IMAGE) .

chart: ## Lint and render the chart, and test the alerts (needs helm and promtool)
	go test -count 1 ./test/chart -tools
	go test -count 1 ./test/e2e -run Planted

kind-up: override IMAGE = localhost/fairway:dev
kind-up: image ## Run the trial on a new kind cluster (needs Docker, helm and kubectl)
	$(KIND) create cluster --name fairway --config deploy/kind.yaml
	$(KIND) load docker-image --name fairway $(IMAGE)
	helm --kube-context kind-fairway install fairway helm/fairway --set trial.enabled=true --wait

kind-down: ## Delete that cluster
	$(KIND) delete cluster --name fairway

# Only the command line can name a context, so that a stray variable never picks the cluster.
ifeq ($(origin CONTEXT),command line)
e2e:
	$(E2E) '$(CONTEXT)'
else
e2e: export KUBECONFIG = $(CURDIR)/bin/e2e.kubeconfig
e2e: OLD_IMAGE = localhost/fairway:$(RELEASED)
e2e: image ## Test the chart on a new kind cluster, or with CONTEXT=name IMAGE=ref on one of yours
	git archive $(RELEASED) | docker build --tag $(OLD_IMAGE) -
	trap '$(KIND) delete cluster --name fairway-e2e' EXIT; \
	$(KIND) create cluster --name fairway-e2e --config deploy/kind.yaml && \
	$(KIND) load docker-image --name fairway-e2e $(IMAGE) $(OLD_IMAGE) && \
	$(E2E) kind-fairway-e2e
endif

fuzz: ## Fuzz each parser for FUZZTIME
	@grep -rHo '^func Fuzz[A-Za-z]*' --include '*_test.go' pkg services | while IFS=': ' read -r file _ name; do \
		go test "./$$(dirname "$$file")" -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) || exit 1; done

lint: ## Run go vet and golangci-lint
	go vet $(PACKAGES)
	GOWORK=off go build -modfile tools/lint.mod -o bin/dev/ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
	bin/dev/golangci-lint run $(PACKAGES)

generate: ## Write the protobuf code, the references, the chart's schema and dashboards, and the plot of peers again
	GOWORK=off go tool -modfile tools/buf.mod buf lint
	GOWORK=off go tool -modfile tools/buf.mod buf generate
	go run ./test/cmd/generate
