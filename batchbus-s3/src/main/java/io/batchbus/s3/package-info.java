/** Reads buckets with the AWS SDK. */
package io.batchbus.s3;
