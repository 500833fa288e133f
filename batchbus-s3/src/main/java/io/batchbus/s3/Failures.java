package io.batchbus.s3;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.FileSystemException;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;
import software.amazon.awssdk.awscore.exception.AwsServiceException;
import software.amazon.awssdk.core.exception.ApiCallAttemptTimeoutException;

/** What the SDK's exceptions mean. */
final class Failures {
  private static final int MAX_CAUSES = 10;
  private static final Set<String> TRANSIENT_CODES =
      Set.of("RequestTimeout", "PriorRequestNotComplete", "IDPCommunicationError");

  private Failures() {}

  /** Returns whether the same request may succeed later. */
  static boolean isTransient(RuntimeException failure) {
    for (Throwable cause : causesOf(failure)) {
      if (cause instanceof AwsServiceException answer) {
        return answer.statusCode() >= 500
            || answer.statusCode() == 408
            || answer.isThrottlingException()
            || TRANSIENT_CODES.contains(codeOf(answer));
      }
      if (cause instanceof ApiCallAttemptTimeoutException
          || (cause instanceof IOException && !isOfAFile(cause) && !isOfJson(cause))) {
        return true;
      }
    }
    return false;
  }

  static String codeOf(AwsServiceException answer) {
    return answer.awsErrorDetails() == null
        ? ""
        : Objects.requireNonNullElse(answer.awsErrorDetails().errorCode(), "");
  }

  /** Returns the innermost reason, but none that could quote a secret. */
  static String reason(RuntimeException failure) {
    Throwable cause = causesOf(failure).getLast();
    if (cause instanceof AwsServiceException answer) {
      return "%s answers %d %s"
          .formatted(answer.awsErrorDetails().serviceName(), answer.statusCode(), codeOf(answer))
          .strip();
    }
    if (isOfJson(cause)) {
      return "its answer is not JSON"; // The parser's own message quotes its input.
    }
    if (isOfAFile(cause)) {
      return "cannot read " + cause.getMessage();
    }
    return cause instanceof IOException || cause.getMessage() == null
        ? cause.toString()
        : cause.getMessage().strip().replaceFirst("\\.$", "");
  }

  private static boolean isOfAFile(Throwable cause) {
    return cause instanceof FileSystemException || cause instanceof FileNotFoundException;
  }

  private static boolean isOfJson(Throwable cause) {
    return cause.getClass().getName().contains(".jackson.");
  }

  private static List<Throwable> causesOf(RuntimeException failure) {
    return Stream.<Throwable>iterate(failure, Objects::nonNull, Throwable::getCause)
        .limit(MAX_CAUSES)
        .toList();
  }
}
