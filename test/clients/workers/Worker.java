import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * The poll loop of KafkaConsumer's own documentation. The arguments are those of every worker (see ../doc.go), then the
 * number of threads, then consumer settings as key=value. With enable.auto.commit=false it commits each finished batch.
 */
public class Worker {
    /** A thread can't sleep for less than about this many microseconds. */
    static final long SHORTEST_SLEEP = 1000;

    static final PrintStream out =
        new PrintStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16));
    static volatile boolean stopping;
    /** When the jobs that were too short to sleep for will be done. */
    static long shortJobsEnd;

    public static void main(String[] args) throws Exception {
        List<String> topics = List.of(args[2].split(","));
        int threads = Integer.parseInt(args[4]);
        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("group.id", args[1]);
        settings.put("isolation.level", "read_committed");
        if (Boolean.parseBoolean(args[3])) {
            settings.put("auto.offset.reset", "earliest");
        }
        addSettings(settings, List.of(args).subList(5, args.length));
        Habit habit = new Habit((String) settings.remove("habit"));
        boolean commitsItself = "false".equals(settings.get("enable.auto.commit"));

        CountDownLatch closed = stopOnSignal();
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(topics, new Holdings(topics.get(0)));
            while (!stopping) {
                ConsumerRecords<String, String> batch = consumer.poll(Duration.ofMillis(100));
                shortJobsEnd = Math.max(shortJobsEnd, now());
                if (threads == 1) {
                    batch.forEach(record -> work(record.value()));
                } else {
                    List<Callable<Object>> jobs = new ArrayList<>();
                    batch.forEach(record -> jobs.add(Executors.callable(() -> work(record.value()))));
                    pool.invokeAll(jobs);
                }
                out.flush();
                if (commitsItself && !batch.isEmpty()) {
                    habit.commit(consumer, batch);
                }
            }
        } finally {
            pool.shutdown();
            closed.countDown();
        }
    }

    static void addSettings(Properties settings, List<String> pairs) {
        pairs.forEach(pair -> settings.put(pair.split("=")[0], pair.split("=")[1]));
    }

    /**
     * How a program commits by itself. The setting "habit" is "own-offset" (each record's, not the next), "pinned"
     * (never on partition 0), or a number of records to commit after. Without it, that is each batch.
     */
    static class Habit {
        final String name;
        int uncommitted;

        Habit(String name) {
            this.name = name == null ? "1" : name;
        }

        void commit(KafkaConsumer<String, String> consumer, ConsumerRecords<String, String> batch) {
            Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
            int next = name.equals("own-offset") ? 0 : 1;
            batch.forEach(r -> offsets.put(new TopicPartition(r.topic(), r.partition()), new OffsetAndMetadata(r.offset() + next)));
            uncommitted += batch.count();
            if (name.equals("own-offset") || name.equals("pinned")) {
                offsets.keySet().removeIf(p -> name.equals("pinned") && p.partition() == 0);
                consumer.commitSync(offsets);
            } else if (uncommitted >= Integer.parseInt(name)) {
                consumer.commitSync();
                uncommitted = 0;
            }
        }
    }

    /** Makes SIGTERM wait until the batch is finished and the consumer has left its group. */
    static CountDownLatch stopOnSignal() {
        CountDownLatch closed = new CountDownLatch(1);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stopping = true;
            try {
                closed.await();
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
        }));
        return closed;
    }

    static void work(String job) {
        int space = job.indexOf(' ');
        long length = Long.parseLong(job.substring(space + 1));
        String prefix = "job " + job.substring(0, space) + " ";
        if (length >= SHORTEST_SLEEP) {
            long start = now();
            sleepUntil(start + length);
            out.println(prefix + start + " " + now());
            out.flush();
            return;
        }
        // Short jobs are laid end to end from the poll's return, and slept off together.
        out.println(prefix + shortJobsEnd + " " + (shortJobsEnd + length));
        shortJobsEnd += length;
        if (shortJobsEnd - now() >= 2 * SHORTEST_SLEEP) {
            sleepUntil(shortJobsEnd);
        }
    }

    static void sleepUntil(long end) {
        for (long left = end - now(); left > 0; left = end - now()) {
            LockSupport.parkNanos(left * 1000);
        }
    }

    static long now() {
        return ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
    }

    static class Holdings implements ConsumerRebalanceListener {
        final String topic;
        final Set<Integer> held = new TreeSet<>();

        Holdings(String topic) {
            this.topic = topic;
        }

        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            partitions.stream().filter(p -> p.topic().equals(topic)).forEach(p -> held.add(p.partition()));
            report();
        }

        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            partitions.stream().filter(p -> p.topic().equals(topic)).forEach(p -> held.remove(p.partition()));
            report();
        }

        void report() {
            StringBuilder line = new StringBuilder("holds " + now());
            held.forEach(partition -> line.append(" ").append(partition));
            out.println(line);
            out.flush();
        }
    }
}
