package clients

import (
	"context"
	"embed"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/fairway/fairway/test/cache"
	"github.com/fairway/fairway/test/rig"
)

// A Client is one way to write a worker.
type Client struct {
	// Threads is how many jobs it does at once. Zero means one for each of its partitions.
	Threads int
	// Share says that its group is a share group.
	Share bool

	// install returns the command that comes before the arguments of every worker, and extra comes after them.
	install func() ([]string, error)
	extra   []string
}

// The clients. Java's commit every 5 s, inside poll, unless they say otherwise.
var (
	Java   = java(java44, 1)
	Java39 = java(java39, 1)
	// JavaCommitSync commits after each poll's batch, as Spring Kafka does.
	JavaCommitSync = Java.With("enable.auto.commit=false")
	// JavaPool gives each poll's batch to 16 threads, waits for them all, and commits.
	JavaPool = java(java44, 16).With("enable.auto.commit=false")

	// JavaShare is a member of a share group. Each poll acknowledges the records of the one before.
	JavaShare = Client{Threads: 1, Share: true, install: java44Share}

	ConfluentKafka = Client{Threads: 1, install: script("python3", "worker.py", "confluent-kafka",
		"python3", "-m", "pip", "install", "--quiet", "--target", ".", "confluent-kafka==2.16.2")}
	KafkaJS = Client{Threads: 1, install: script("node", "worker.js", "kafkajs",
		"npm", "install", "--silent", "--no-package-lock", "--prefix", ".", "kafkajs@2.2.4")}

	FranzGo = Client{Threads: 1, install: goWorker, extra: []string{"franz-go"}}
	// Sarama has a goroutine for each partition, and they take turns at one job at a time.
	Sarama = Client{Threads: 1, install: goWorker, extra: []string{"sarama"}}
	// SaramaParallel lets those goroutines all work at once.
	SaramaParallel = Client{install: goWorker, extra: []string{"sarama-parallel"}}
)

// quickCommits is the setting of Java and librdkafka. The Go workers take it too, for their clients' own.
const quickCommits = "auto.commit.interval.ms=100"

// Quickly returns the client with the setting that has it commit as soon as it can.
func (c Client) Quickly() Client {
	if c.Share {
		return c.With("share.acquire.mode=record_limit", "max.poll.records=5")
	}
	return c.With(quickCommits)
}

// With returns the client with more consumer settings, given as key=value.
func (c Client) With(settings ...string) Client {
	c.extra = slices.Concat(c.extra, settings)
	return c
}

// Install fetches and compiles what the client needs, unless that has been done.
func (c Client) Install() error {
	_, err := c.install()
	return err
}

func (c Client) command(args ...string) (*exec.Cmd, error) {
	program, err := c.install()
	if err != nil {
		return nil, err
	}
	return exec.CommandContext(context.Background(), program[0], slices.Concat(program[1:], args, c.extra)...), nil
}

//go:embed workers/*.*
var workers embed.FS

func sources(names ...string) map[string]string {
	files := map[string]string{}
	for _, name := range names {
		text, _ := workers.ReadFile("workers/" + name) // it is there
		files[name] = string(text)
	}
	return files
}

var (
	java44, java39 = installJava("4.4.0", "Worker"), installJava("3.9.1", "Worker")
	java44Share    = installJava("4.4.0", "ShareWorker")
)

func java(install func() ([]string, error), threads int) Client {
	return Client{Threads: threads, install: install, extra: []string{strconv.Itoa(threads)}}
}

func installJava(version, class string) func() ([]string, error) {
	return sync.OnceValues(func() ([]string, error) {
		dir, err := cache.Recipe{
			Name:  "kafka-clients-" + version,
			Files: sources("pom.xml", "Worker.java", class+".java"),
			Commands: [][]string{
				slices.Concat(cache.MavenCopy, []string{"-Dkafka.version=" + version}),
				{"javac", "-cp", "*:.", class + ".java"},
			},
		}.Dir()
		// Dozens of these run at once, so each is a small JVM.
		return []string{
			"java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", dir + ":" + filepath.Join(dir, "*"), class,
		}, err
	})
}

// script installs a library beside a script, where its interpreter looks first.
func script(interpreter, file, library string, fetch ...string) func() ([]string, error) {
	return sync.OnceValues(func() ([]string, error) {
		dir, err := cache.Recipe{Name: library, Files: sources(file), Commands: [][]string{fetch}}.Dir()
		return []string{interpreter, filepath.Join(dir, file)}, err
	})
}

var goWorker = sync.OnceValues(func() ([]string, error) {
	program, err := rig.BuildTool("github.com/fairway/fairway/test/clients/workers/goworker")
	return []string{program}, err
})
