/** The interface to FFmpeg, through which audio and video are decoded. */
package io.batchbus.pipeline.codec;
