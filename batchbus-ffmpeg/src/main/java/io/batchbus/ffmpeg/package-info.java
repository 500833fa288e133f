/** Decodes audio and video with FFmpeg's libraries. */
package io.batchbus.ffmpeg;
