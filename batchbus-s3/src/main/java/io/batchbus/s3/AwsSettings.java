package io.batchbus.s3;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.util.Optional;
import javax.net.ssl.TrustManagerFactory;
import software.amazon.awssdk.auth.credentials.AnonymousCredentialsProvider;
import software.amazon.awssdk.awscore.client.builder.AwsClientBuilder;
import software.amazon.awssdk.awscore.client.builder.AwsSyncClientBuilder;
import software.amazon.awssdk.awscore.defaultsmode.DefaultsMode;
import software.amazon.awssdk.awscore.retry.AwsRetryStrategy;
import software.amazon.awssdk.core.SdkSystemSetting;
import software.amazon.awssdk.http.urlconnection.UrlConnectionHttpClient;
import software.amazon.awssdk.profiles.ProfileFile;
import software.amazon.awssdk.profiles.ProfileFileSystemSetting;
import software.amazon.awssdk.profiles.ProfileProperty;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.utils.SystemSetting;

/** The usual AWS variables and files, as they were at one moment. */
record AwsSettings(ProfileFile profiles, Optional<String> chosenProfile, Duration timeout) {
  static AwsSettings read(Duration timeout) {
    Optional<String> chosen =
        valueOf(ProfileFileSystemSetting.AWS_PROFILE).or(() -> variable("AWS_DEFAULT_PROFILE"));
    return new AwsSettings(ProfileFile.defaultProfileFile(), chosen, timeout);
  }

  /** Returns a system property or a variable, if the user has set it. */
  static Optional<String> valueOf(SystemSetting setting) {
    return Optional.ofNullable(System.getProperty(setting.property()))
        .or(() -> variable(setting.environmentVariable()));
  }

  private static Optional<String> variable(String name) {
    return Optional.ofNullable(System.getenv(name)).filter(value -> !value.isBlank());
  }

  String profileName() {
    return chosenProfile.orElse("default");
  }

  Optional<String> property(String name) {
    return profiles.profile(profileName()).flatMap(profile -> profile.property(name));
  }

  /**
   * Sets up a client that makes one attempt for each call. Without a region or a defaults mode, the
   * SDK would ask the machine's metadata address for them.
   */
  <B extends AwsClientBuilder<B, C> & AwsSyncClientBuilder<B, C>, C> B configure(B client) {
    String region =
        valueOf(SdkSystemSetting.AWS_REGION)
            .or(() -> variable("AWS_DEFAULT_REGION"))
            .or(() -> property(ProfileProperty.REGION))
            .orElse("us-east-1");
    UrlConnectionHttpClient.Builder http =
        UrlConnectionHttpClient.builder().connectionTimeout(timeout).socketTimeout(timeout);
    variable("AWS_CA_BUNDLE")
        .or(() -> property("ca_bundle"))
        .map(AwsSettings::trustIn)
        .ifPresent(trust -> http.tlsTrustManagersProvider(trust::getTrustManagers));
    return client
        .httpClientBuilder(http)
        .defaultsMode(DefaultsMode.LEGACY)
        .region(Region.of(region))
        .credentialsProvider(AnonymousCredentialsProvider.create())
        .overrideConfiguration(
            options ->
                options
                    .defaultProfileFile(profiles)
                    .defaultProfileName(profileName())
                    .apiCallAttemptTimeout(timeout.multipliedBy(2))
                    .retryStrategy(AwsRetryStrategy.doNotRetry()));
  }

  private static TrustManagerFactory trustIn(String bundle) {
    try (InputStream input = Files.newInputStream(Path.of(bundle))) {
      KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
      store.load(null, null);
      for (Certificate each : CertificateFactory.getInstance("X.509").generateCertificates(input)) {
        store.setCertificateEntry(Integer.toString(store.size()), each);
      }
      TrustManagerFactory trust =
          TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
      trust.init(store);
      return trust;
    } catch (IOException | GeneralSecurityException e) {
      throw new BatchbusException(
          "cannot read certificates from %s. Check AWS_CA_BUNDLE, or the profile's ca_bundle"
              .formatted(Printable.of(bundle)),
          e);
    }
  }
}
