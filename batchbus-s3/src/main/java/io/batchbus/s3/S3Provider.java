package io.batchbus.s3;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.pipeline.storage.Store;
import io.batchbus.text.Printable;
import java.time.Duration;
import software.amazon.awssdk.core.checksums.ResponseChecksumValidation;
import software.amazon.awssdk.services.s3.S3Client;

/** Sets the SDK up from the usual AWS variables and files. It calls no metadata address unasked. */
public final class S3Provider implements Storage.Provider {

  @Override
  public String scheme() {
    return "s3";
  }

  @Override
  public Store open(Duration timeout) {
    try {
      return new S3Store(clientOf(AwsSettings.read(timeout)), new Credentials(timeout));
    } catch (BatchbusException e) {
      throw e;
    } catch (RuntimeException e) {
      throw new BatchbusException(
          Printable.of(
              "cannot use the AWS settings: %s. Check ~/.aws/config and the AWS_ variables"
                  .formatted(Failures.reason(e))),
          e);
    }
  }

  private static S3Client clientOf(AwsSettings settings) {
    boolean isElsewhere;
    // Only a client tells which endpoint the variables and the profile come to.
    try (S3Client plain = settings.configure(S3Client.builder()).build()) {
      isElsewhere = plain.serviceClientConfiguration().endpointOverride().isPresent();
    }
    String style = settings.property("s3.addressing_style").orElse("auto");
    return settings
        .configure(S3Client.builder())
        .crossRegionAccessEnabled(!isElsewhere)
        .forcePathStyle(style.equals("path") || (isElsewhere && !style.equals("virtual")))
        .responseChecksumValidation(ResponseChecksumValidation.WHEN_REQUIRED)
        .build();
  }
}
