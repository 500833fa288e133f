package io.batchbus.s3;

import io.batchbus.pipeline.storage.Storage;
import io.batchbus.pipeline.storage.Store;
import java.time.Duration;
import java.util.stream.Stream;
import software.amazon.awssdk.auth.credentials.AnonymousCredentialsProvider;
import software.amazon.awssdk.auth.credentials.AwsCredentialsProvider;
import software.amazon.awssdk.auth.credentials.AwsCredentialsProviderChain;
import software.amazon.awssdk.auth.credentials.ContainerCredentialsProvider;
import software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider;
import software.amazon.awssdk.auth.credentials.InstanceProfileCredentialsProvider;
import software.amazon.awssdk.auth.credentials.ProfileCredentialsProvider;
import software.amazon.awssdk.auth.credentials.SystemPropertyCredentialsProvider;
import software.amazon.awssdk.awscore.defaultsmode.DefaultsMode;
import software.amazon.awssdk.awscore.retry.AwsRetryStrategy;
import software.amazon.awssdk.core.checksums.ResponseChecksumValidation;
import software.amazon.awssdk.http.urlconnection.UrlConnectionHttpClient;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.regions.providers.AwsProfileRegionProvider;
import software.amazon.awssdk.regions.providers.AwsRegionProviderChain;
import software.amazon.awssdk.regions.providers.SystemSettingsRegionProvider;
import software.amazon.awssdk.services.s3.S3Client;

/** Sets the SDK up from the usual AWS variables and files. It calls no metadata address unasked. */
public final class S3Provider implements Storage.Provider {

  @Override
  public String scheme() {
    return "s3";
  }

  @Override
  public Store open(Duration timeout) {
    boolean isElsewhere =
        Stream.of("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3").anyMatch(System.getenv()::containsKey);
    Region region =
        new AwsRegionProviderChain(
                new SystemSettingsRegionProvider(),
                new AwsProfileRegionProvider(),
                () -> Region.of(System.getenv().getOrDefault("AWS_DEFAULT_REGION", "us-east-1")))
            .getRegion();
    return new S3Store(
        S3Client.builder()
            .httpClientBuilder(
                UrlConnectionHttpClient.builder().connectionTimeout(timeout).socketTimeout(timeout))
            .defaultsMode(DefaultsMode.LEGACY)
            .region(region)
            .crossRegionAccessEnabled(!isElsewhere)
            .forcePathStyle(isElsewhere)
            .credentialsProvider(credentials())
            .responseChecksumValidation(ResponseChecksumValidation.WHEN_REQUIRED)
            .overrideConfiguration(options -> options.retryStrategy(AwsRetryStrategy.doNotRetry()))
            .build());
  }

  private static AwsCredentialsProvider credentials() {
    AwsCredentialsProviderChain.Builder chain =
        AwsCredentialsProviderChain.builder()
            .credentialsProviders(
                SystemPropertyCredentialsProvider.create(),
                EnvironmentVariableCredentialsProvider.create(),
                ProfileCredentialsProvider.create());
    if ("false".equalsIgnoreCase(System.getenv("AWS_EC2_METADATA_DISABLED"))) {
      chain
          .addCredentialsProvider(ContainerCredentialsProvider.builder().build())
          .addCredentialsProvider(InstanceProfileCredentialsProvider.create());
    }
    return chain.addCredentialsProvider(AnonymousCredentialsProvider.create()).build();
  }
}
