package io.batchbus.s3;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Store;
import io.batchbus.pipeline.storage.Throttled;
import io.batchbus.text.Printable;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.NoSuchFileException;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import software.amazon.awssdk.awscore.AwsRequestOverrideConfiguration;
import software.amazon.awssdk.awscore.exception.AwsErrorDetails;
import software.amazon.awssdk.core.ResponseInputStream;
import software.amazon.awssdk.core.exception.SdkException;
import software.amazon.awssdk.services.s3.S3Client;
import software.amazon.awssdk.services.s3.model.GetObjectResponse;
import software.amazon.awssdk.services.s3.model.HeadObjectResponse;
import software.amazon.awssdk.services.s3.model.ListObjectsV2Response;
import software.amazon.awssdk.services.s3.model.S3Exception;
import software.amazon.awssdk.services.s3.model.S3Object;

/** Reads from S3 buckets. An object's version is its ETag. */
final class S3Store implements Store {
  private static final String SCHEME = "s3://";
  private static final int KEYS_PER_PAGE = 1000;
  private static final Set<String> EXPIRED = Set.of("ExpiredToken", "TokenRefreshRequired");
  private static final Set<String> REVOKED =
      Set.of("InvalidAccessKeyId", "InvalidToken", "InvalidTokenId");
  private static final AwsErrorDetails NO_SUCH_KEY =
      AwsErrorDetails.builder().errorCode("NoSuchKey").build();

  private record ObjectName(String bucket, String key) {
    static ObjectName of(String name) {
      String[] parts = name.substring(SCHEME.length()).split("/", 2);
      return new ObjectName(parts[0], parts.length > 1 ? parts[1] : "");
    }
  }

  private final S3Client client;
  private final Credentials credentials;

  S3Store(S3Client client, Credentials credentials) {
    this.client = client;
    this.credentials = credentials;
  }

  @Override
  public Blob stat(String name) throws IOException {
    ObjectName place = ObjectName.of(name);
    if (place.key().isEmpty()) {
      throw new NoSuchFileException(name, null, "it is a bucket");
    }
    return callForObject(
        name,
        keys -> {
          try {
            HeadObjectResponse head =
                client.headObject(
                    request ->
                        request
                            .bucket(place.bucket())
                            .key(place.key())
                            .overrideConfiguration(signedWith(keys)));
            return new Blob(name, head.contentLength(), head.eTag());
          } catch (S3Exception e) {
            if (e.statusCode() != 400 && e.statusCode() != 403) {
              throw e;
            }
            // The answer to a HEAD has no body to give the reason in.
            ResponseInputStream<GetObjectResponse> content = get(keys, place, null);
            content.abort();
            return new Blob(name, content.response().contentLength(), content.response().eTag());
          }
        });
  }

  private ResponseInputStream<GetObjectResponse> get(
      Credentials.Keys keys, ObjectName place, @Nullable String range) {
    return client.getObject(
        request ->
            request
                .bucket(place.bucket())
                .key(place.key())
                .range(range)
                .overrideConfiguration(signedWith(keys)));
  }

  @Override
  public Body open(String name, long from, long to) throws IOException {
    String range = from == 0 && to < 0 ? null : "bytes=" + from + "-" + (to < 0 ? "" : to - 1);
    ResponseInputStream<GetObjectResponse> content =
        callForObject(name, keys -> get(keys, ObjectName.of(name), range));
    GetObjectResponse answer = content.response();
    String given = answer.contentRange();
    long size =
        given == null
            ? answer.contentLength()
            : Long.parseLong(given.substring(given.indexOf('/') + 1));
    return new Body(
        new Blob(name, size, answer.eTag()),
        given == null ? 0 : from,
        new FilterInputStream(content) {
          @Override
          public int read(byte[] target, int offset, int length) throws IOException {
            try {
              return super.read(target, offset, length);
            } catch (SdkException | UncheckedIOException e) {
              throw new IOException(e.getMessage(), e);
            }
          }
        });
  }

  @Override
  public ListingPage list(String prefix, String token) throws IOException {
    ObjectName place = ObjectName.of(prefix);
    ListObjectsV2Response page = call(prefix, keys -> page(keys, place, token, KEYS_PER_PAGE));
    String root = SCHEME + place.bucket() + "/";
    List<Blob> blobs =
        page.contents().stream()
            .map(each -> new Blob(root + each.key(), each.size(), each.eTag()))
            .toList();
    return new ListingPage(blobs, Objects.requireNonNullElse(page.nextContinuationToken(), ""));
  }

  private ListObjectsV2Response page(
      Credentials.Keys keys, ObjectName prefix, String token, int most) {
    return client.listObjectsV2(
        request ->
            request
                .bucket(prefix.bucket())
                .prefix(prefix.key())
                .continuationToken(token.isEmpty() ? null : token)
                .maxKeys(most)
                .overrideConfiguration(signedWith(keys)));
  }

  private static AwsRequestOverrideConfiguration signedWith(Credentials.Keys keys) {
    return AwsRequestOverrideConfiguration.builder().credentialsProvider(keys::values).build();
  }

  /** Under a policy for one prefix, S3 answers 403 for what is not there. A listing may tell. */
  private boolean isAbsent(Credentials.Keys keys, ObjectName place) {
    ObjectName folder = new ObjectName(place.bucket(), place.key() + "/");
    return firstKey(keys, place)
        .map(first -> !first.equals(place.key()))
        .orElseGet(() -> firstKey(keys, folder).filter(first -> !first.isEmpty()).isPresent());
  }

  /** Returns an empty key if nothing starts with the prefix, and none if S3 refuses to say. */
  private Optional<String> firstKey(Credentials.Keys keys, ObjectName prefix) {
    try {
      List<S3Object> found = page(keys, prefix, "", 1).contents();
      return Optional.of(found.isEmpty() ? "" : found.getFirst().key());
    } catch (S3Exception e) {
      if (Failures.isTransient(e)) {
        throw e;
      }
      return Optional.empty();
    }
  }

  private <T> T callForObject(String name, Function<Credentials.Keys, T> request)
      throws IOException {
    return call(
        name,
        keys -> {
          try {
            return request.apply(keys);
          } catch (S3Exception e) {
            if (Failures.codeOf(e).equals("AccessDenied") && isAbsent(keys, ObjectName.of(name))) {
              throw e.toBuilder().statusCode(404).awsErrorDetails(NO_SUCH_KEY).build();
            }
            throw e;
          }
        });
  }

  private <T> T call(String name, Function<Credentials.Keys, T> request) throws IOException {
    Credentials.Keys keys = credentials.current();
    try {
      return request.apply(keys);
    } catch (S3Exception e) {
      throw refusal(name, keys, e);
    } catch (SdkException | UncheckedIOException | IllegalArgumentException e) {
      if (Failures.isTransient(e)) {
        throw new IOException(Failures.reason(e), e);
      }
      throw new BatchbusException(
          Printable.of("cannot ask for %s: %s".formatted(name, e.getMessage())), e);
    }
  }

  private IOException refusal(String name, Credentials.Keys keys, S3Exception answer)
      throws IOException {
    String code = Failures.codeOf(answer);
    String why = "S3 answers %d %s".formatted(answer.statusCode(), code).strip();
    CredentialSource source = keys.source();
    if (answer.statusCode() == 404) {
      return new NoSuchFileException(name, null, why);
    }
    if (Failures.isTransient(answer)) {
      return Throttled.orTransient(
          why, answer.awsErrorDetails().sdkHttpResponse()::firstMatchingHeader);
    }
    boolean hasExpired = EXPIRED.contains(code);
    if (source.isRenewable() && (hasExpired || REVOKED.contains(code))) {
      credentials.forget(source);
      if (hasExpired
          || !credentials.current().values().accessKeyId().equals(keys.values().accessKeyId())) {
        return new IOException("%s to %s".formatted(why, source.description()));
      }
    }
    String remedy =
        hasExpired ? "Renew them, or set AWS_PROFILE, whose keys are renewed" : source.remedy();
    throw new BatchbusException(
        Printable.of("%s for %s, with %s. %s".formatted(why, name, source.description(), remedy)),
        answer);
  }
}
