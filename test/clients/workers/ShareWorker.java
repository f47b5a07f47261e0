import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** The poll loop of KafkaShareConsumer's own documentation. The arguments are those of every worker (see ../doc.go), then settings. */
public class ShareWorker {
    public static void main(String[] args) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("group.id", args[1]);
        Worker.addSettings(settings, List.of(args).subList(4, args.length));

        CountDownLatch closed = Worker.stopOnSignal();
        try (var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(args[2].split(",")));
            while (!Worker.stopping) {
                consumer.poll(Duration.ofMillis(100)).forEach(record -> Worker.work(record.value()));
                Worker.out.flush();
            }
        } finally {
            closed.countDown();
        }
    }
}
