/** Audio as a kind of sample: its steps, from cropping and resampling to spectrograms. */
package io.batchbus.pipeline.audio;
