import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.retrytopic.*;

@Configuration
class PinnedNames extends RetryTopicConfigurationSupport {
    @Override
    protected RetryTopicComponentFactory createComponentFactory() {
        return new RetryTopicComponentFactory() {
            @Override
            public RetryTopicNamesProviderFactory retryTopicNamesProviderFactory() {
                return properties -> new SuffixingRetryTopicNamesProviderFactory.SuffixingRetryTopicNamesProvider(properties) {
                    @Override
                    public String getTopicName(String topic) {
                        return properties.isMainEndpoint() ? topic : super.getTopicName(topic.replaceFirst("\\.fair$", ""));
                    }
                };
            }
        };
    }
}
