package io.batchbus.s3;

import static software.amazon.awssdk.core.SdkSystemSetting.AWS_ACCESS_KEY_ID;
import static software.amazon.awssdk.core.SdkSystemSetting.AWS_CONTAINER_CREDENTIALS_FULL_URI;
import static software.amazon.awssdk.core.SdkSystemSetting.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI;
import static software.amazon.awssdk.core.SdkSystemSetting.AWS_EC2_METADATA_DISABLED;
import static software.amazon.awssdk.core.SdkSystemSetting.AWS_ROLE_ARN;
import static software.amazon.awssdk.core.SdkSystemSetting.AWS_ROLE_SESSION_NAME;
import static software.amazon.awssdk.core.SdkSystemSetting.AWS_WEB_IDENTITY_TOKEN_FILE;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import software.amazon.awssdk.auth.credentials.AnonymousCredentialsProvider;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.AwsCredentials;
import software.amazon.awssdk.auth.credentials.AwsCredentialsProvider;
import software.amazon.awssdk.auth.credentials.AwsSessionCredentials;
import software.amazon.awssdk.auth.credentials.ContainerCredentialsProvider;
import software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider;
import software.amazon.awssdk.auth.credentials.InstanceProfileCredentialsProvider;
import software.amazon.awssdk.auth.credentials.ProfileCredentialsProvider;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;
import software.amazon.awssdk.auth.credentials.SystemPropertyCredentialsProvider;
import software.amazon.awssdk.profiles.Profile;
import software.amazon.awssdk.services.sts.StsClient;
import software.amazon.awssdk.services.sts.auth.StsAssumeRoleCredentialsProvider;
import software.amazon.awssdk.services.sts.auth.StsWebIdentityTokenFileCredentialsProvider;
import software.amazon.awssdk.services.sts.model.AssumeRoleRequest;

/**
 * The first source of credentials that the user has set up, in the order of the SDK's own chain.
 * That chain is not used itself, because it goes on to the next source when one is broken, and asks
 * the machine's metadata address for credentials and for a role's region.
 *
 * @param description names it in messages
 * @param isRenewable whether asking again may give other keys
 */
record CredentialSource(String description, AwsCredentialsProvider provider, boolean isRenewable) {
  private static final String OPT_IN = "set AWS_EC2_METADATA_DISABLED=false";
  private static final String SESSION_NAME = "batchbus";
  private static final String ROLE = "role_arn";
  private static final String KEY = "aws_access_key_id";

  static CredentialSource find(AwsSettings settings) {
    if (AwsSettings.valueOf(AWS_ACCESS_KEY_ID).isPresent()) {
      return new CredentialSource("the keys in AWS_ACCESS_KEY_ID", givenKeys(), false);
    }
    Optional<String> tokenFile = AwsSettings.valueOf(AWS_WEB_IDENTITY_TOKEN_FILE);
    if (tokenFile.isPresent()) {
      String role =
          AwsSettings.valueOf(AWS_ROLE_ARN)
              .orElseThrow(() -> broken("AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN. Set it"));
      String session = AwsSettings.valueOf(AWS_ROLE_SESSION_NAME).orElse(SESSION_NAME);
      return new CredentialSource(
          "the web identity in AWS_WEB_IDENTITY_TOKEN_FILE",
          webIdentity(settings, role, session, tokenFile.get()),
          true);
    }
    String name = settings.profileName();
    boolean isNeeded = !name.equals("default") || settings.profiles().profile(name).isPresent();
    if (isNeeded && hasCredentials(profileOf(settings, name))) {
      return new CredentialSource(
          "the AWS profile \"%s\"".formatted(name),
          ofProfile(settings, name, new HashSet<>()),
          true);
    }
    if (mayAskMachine()) {
      boolean isContainer =
          Stream.of(AWS_CONTAINER_CREDENTIALS_RELATIVE_URI, AWS_CONTAINER_CREDENTIALS_FULL_URI)
              .anyMatch(setting -> AwsSettings.valueOf(setting).isPresent());
      return new CredentialSource(
          "the machine's own role (AWS_EC2_METADATA_DISABLED=false)", machine(isContainer), true);
    }
    return new CredentialSource("no credentials", AnonymousCredentialsProvider.create(), false);
  }

  boolean isAnonymous() {
    return provider instanceof AnonymousCredentialsProvider;
  }

  /** Returns what to do when S3 refuses these credentials. */
  String remedy() {
    return isAnonymous()
        ? "Check the name, and set AWS_PROFILE or AWS_ACCESS_KEY_ID. For a machine's or container's own role, "
            + OPT_IN
        : "Check the name, AWS_REGION, and what these credentials may read";
  }

  private static AwsCredentialsProvider givenKeys() {
    return System.getProperty(AWS_ACCESS_KEY_ID.property()) != null
        ? SystemPropertyCredentialsProvider.create()
        : EnvironmentVariableCredentialsProvider.create();
  }

  private static boolean mayAskMachine() {
    return AwsSettings.valueOf(AWS_EC2_METADATA_DISABLED).orElse("").equalsIgnoreCase("false");
  }

  private static AwsCredentialsProvider machine(boolean isContainer) {
    return isContainer
        ? ContainerCredentialsProvider.create()
        : InstanceProfileCredentialsProvider.create();
  }

  private static Profile profileOf(AwsSettings settings, String name) {
    return settings
        .profiles()
        .profile(name)
        .orElseThrow(
            () ->
                broken(
                    "there is no AWS profile \"%s\". Check AWS_PROFILE and ~/.aws/config"
                        .formatted(name)));
  }

  private static boolean hasCredentials(Profile profile) {
    return profile.properties().keySet().stream()
        .anyMatch(
            key ->
                key.matches(
                    "role_arn|sso_.*|login_session|credential_process|aws_(secret_)?access_key.*"));
  }

  /** The SDK reads all but roles. {@code users} are the profiles that need this one's keys. */
  private static AwsCredentialsProvider ofProfile(
      AwsSettings settings, String name, Set<String> users) {
    Profile profile = profileOf(settings, name);
    Optional<String> role = profile.property(ROLE);
    if (role.isEmpty() && profile.property("login_session").isPresent()) {
      throw broken(
          "the AWS profile \"%s\" is from aws login. Use another one that has: credential_process = aws configure export-credentials --profile %1$s"
              .formatted(name));
    }
    if (role.isEmpty()) {
      return ProfileCredentialsProvider.builder()
          .profileFile(settings.profiles())
          .profileName(name)
          .build();
    }
    if (!users.isEmpty() && profile.property(KEY).isPresent()) {
      return keysOf(profile);
    }
    if (!users.add(name)) {
      throw broken("the AWS profile \"%s\" is its own source_profile. Mend it".formatted(name));
    }
    if (profile.property("mfa_serial").isPresent()) {
      throw broken(
          "the AWS profile \"%s\" needs an MFA code, and a server cannot ask for one. Use: aws configure export-credentials"
              .formatted(name));
    }
    String session = profile.property("role_session_name").orElse(SESSION_NAME);
    Optional<String> tokenFile = profile.property("web_identity_token_file");
    if (tokenFile.isPresent()) {
      return webIdentity(settings, role.get(), session, tokenFile.get());
    }
    AwsCredentialsProvider source =
        profile
            .property("source_profile")
            .map(other -> ofProfile(settings, other, users))
            .orElseGet(() -> namedSource(profile));
    return StsAssumeRoleCredentialsProvider.builder()
        .stsClient(settings.configure(StsClient.builder()).credentialsProvider(source).build())
        .refreshRequest(
            AssumeRoleRequest.builder()
                .roleArn(role.get())
                .roleSessionName(session)
                .externalId(profile.property("external_id").orElse(null))
                .durationSeconds(
                    profile.property("duration_seconds").map(Integer::valueOf).orElse(null))
                .build())
        .build();
  }

  /** A profile that is a source gives its own keys before its role, even to itself. */
  private static AwsCredentialsProvider keysOf(Profile profile) {
    String key = profile.property(KEY).orElse("");
    String secret = profile.property("aws_secret_access_key").orElse("");
    return StaticCredentialsProvider.create(
        profile
            .property("aws_session_token")
            .<AwsCredentials>map(token -> AwsSessionCredentials.create(key, secret, token))
            .orElseGet(() -> AwsBasicCredentials.create(key, secret)));
  }

  private static AwsCredentialsProvider namedSource(Profile profile) {
    String source = profile.property("credential_source").orElse("");
    if (source.equalsIgnoreCase("Environment")) {
      return givenKeys();
    }
    if (!source.matches("(?i)Ec2InstanceMetadata|EcsContainer")) {
      throw broken(
          "the AWS profile \"%s\" has a role_arn, and no valid source_profile or credential_source. Add one"
              .formatted(profile.name()));
    }
    if (!mayAskMachine()) {
      throw broken(
          "the AWS profile \"%s\" needs the machine's own role. To allow that, %s"
              .formatted(profile.name(), OPT_IN));
    }
    return machine(source.equalsIgnoreCase("EcsContainer"));
  }

  private static AwsCredentialsProvider webIdentity(
      AwsSettings settings, String role, String session, String tokenFile) {
    return StsWebIdentityTokenFileCredentialsProvider.builder()
        .stsClient(settings.configure(StsClient.builder()).build())
        .roleArn(role)
        .roleSessionName(session)
        .webIdentityTokenFile(Path.of(tokenFile))
        .build();
  }

  private static BatchbusException broken(String message) {
    return new BatchbusException(Printable.of(message));
  }
}
