import org.jspecify.annotations.NullMarked;

/** Lets the pipeline read {@code s3://}. */
@NullMarked
module io.batchbus.s3 {
  requires static org.jspecify;
  requires io.batchbus.pipeline;
  requires software.amazon.awssdk.auth;
  requires software.amazon.awssdk.awscore;
  requires software.amazon.awssdk.core;
  requires software.amazon.awssdk.http;
  requires software.amazon.awssdk.http.urlconnection;
  requires software.amazon.awssdk.identity.spi;
  requires software.amazon.awssdk.profiles;
  requires software.amazon.awssdk.regions;
  requires software.amazon.awssdk.services.s3;
  requires software.amazon.awssdk.services.sso;
  requires software.amazon.awssdk.services.ssooidc;
  requires software.amazon.awssdk.services.sts;
  requires software.amazon.awssdk.utils;

  provides io.batchbus.pipeline.storage.Storage.Provider with
      io.batchbus.s3.S3Provider;
}
