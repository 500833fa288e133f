package io.batchbus.s3;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Store;
import io.batchbus.text.Printable;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.NoSuchFileException;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import software.amazon.awssdk.core.ResponseInputStream;
import software.amazon.awssdk.core.exception.SdkClientException;
import software.amazon.awssdk.core.exception.SdkException;
import software.amazon.awssdk.services.s3.S3Client;
import software.amazon.awssdk.services.s3.model.GetObjectResponse;
import software.amazon.awssdk.services.s3.model.HeadObjectResponse;
import software.amazon.awssdk.services.s3.model.ListObjectsV2Request;
import software.amazon.awssdk.services.s3.model.ListObjectsV2Response;
import software.amazon.awssdk.services.s3.model.S3Exception;

/** Reads from S3 buckets. An object's version is its ETag. */
final class S3Store implements Store {
  private static final String SCHEME = "s3://";

  private record ObjectName(String bucket, String key) {
    static ObjectName of(String name) {
      String[] parts = name.substring(SCHEME.length()).split("/", 2);
      return new ObjectName(parts[0], parts.length > 1 ? parts[1] : "");
    }
  }

  private final S3Client client;

  S3Store(S3Client client) {
    this.client = client;
  }

  @Override
  public Blob stat(String name) throws IOException {
    ObjectName place = ObjectName.of(name);
    HeadObjectResponse head =
        call(
            name,
            () -> client.headObject(request -> request.bucket(place.bucket()).key(place.key())));
    return new Blob(name, head.contentLength(), head.eTag());
  }

  @Override
  public Body open(String name, long from, long to) throws IOException {
    ObjectName place = ObjectName.of(name);
    String range = from == 0 && to < 0 ? null : "bytes=" + from + "-" + (to < 0 ? "" : to - 1);
    ResponseInputStream<GetObjectResponse> content =
        call(
            name,
            () ->
                client.getObject(
                    request -> request.bucket(place.bucket()).key(place.key()).range(range)));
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
    ListObjectsV2Request.Builder request =
        ListObjectsV2Request.builder().bucket(place.bucket()).prefix(place.key());
    request.continuationToken(token.isEmpty() ? null : token);
    ListObjectsV2Response page = call(prefix, () -> client.listObjectsV2(request.build()));
    String root = SCHEME + place.bucket() + "/";
    List<Blob> blobs =
        page.contents().stream()
            .map(each -> new Blob(root + each.key(), each.size(), each.eTag()))
            .toList();
    return new ListingPage(blobs, Objects.requireNonNullElse(page.nextContinuationToken(), ""));
  }

  private static <T> T call(String name, Supplier<T> request) throws IOException {
    try {
      return request.get();
    } catch (S3Exception e) {
      int status = e.statusCode();
      String why =
          "S3 answers %d %s"
              .formatted(status, Objects.requireNonNullElse(e.awsErrorDetails().errorCode(), ""))
              .strip();
      if (status == 404) {
        throw new NoSuchFileException(name, null, why);
      }
      if (status >= 500 || status == 408 || status == 429) {
        throw new IOException(why, e);
      }
      throw new BatchbusException(
          Printable.of(
              "%s for %s. Check the name, AWS_ACCESS_KEY_ID or AWS_PROFILE, and AWS_REGION. For a machine's own role, set AWS_EC2_METADATA_DISABLED=false"
                  .formatted(why, name)),
          e);
    } catch (SdkClientException | UncheckedIOException | IllegalArgumentException e) {
      for (Throwable cause = e; cause != null; cause = cause.getCause()) {
        if (cause instanceof IOException) {
          throw new IOException(cause.toString(), e);
        }
      }
      throw new BatchbusException(
          Printable.of("cannot ask for %s: %s".formatted(name, e.getMessage())), e);
    }
  }
}
