package io.batchbus.pipeline.audio;

import static jdk.incubator.vector.FloatVector.fromArray;

import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorSpecies;

/**
 * The kernels of a {@link Fourier} on the Vector API. They pass no vector to a method of ours,
 * where it could become an object.
 */
final class VectorFourier implements Fourier.Kernels {
  private static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;
  private static final int LANES = FLOATS.length();

  /** Its type lets a caller be verified without this class. */
  static Fourier.Kernels create() {
    return new VectorFourier();
  }

  @Override
  public int lanes() {
    return LANES;
  }

  @Override
  public void run(Fourier.RadixPass pass, Fourier.Points from, Fourier.Points to) {
    for (int k = 0; k < pass.groups(); k++) {
      if (pass.radix() == 4) {
        evenOfFour(pass, k, from, to);
        oddOfFour(pass, k, from, to);
      } else {
        for (int j = 0; j < pass.radix(); j++) {
          sum(pass, k, k * pass.radix() + j, from, to);
        }
      }
    }
  }

  private static void sum(
      Fourier.RadixPass pass, int k, int output, Fourier.Points from, Fourier.Points to) {
    int radix = pass.radix();
    int run = pass.run();
    int apart = pass.groups() * run;
    for (int i = 0; i < run; i += LANES) {
      FloatVector re = FloatVector.zero(FLOATS);
      FloatVector im = re;
      for (int r = 0, at = k * run + i; r < radix; r++, at += apart) {
        FloatVector cos = FloatVector.broadcast(FLOATS, pass.twiddles().re()[output * radix + r]);
        FloatVector sin = FloatVector.broadcast(FLOATS, pass.twiddles().im()[output * radix + r]);
        FloatVector x = fromArray(FLOATS, from.re(), at);
        FloatVector y = fromArray(FLOATS, from.im(), at);
        re = re.add(x.mul(cos).sub(y.mul(sin)));
        im = im.add(x.mul(sin).add(y.mul(cos)));
      }
      re.intoArray(to.re(), output * run + i);
      im.intoArray(to.im(), output * run + i);
    }
  }

  /** Outputs 0 and 2 of a pass of radix 4. */
  private static void evenOfFour(
      Fourier.RadixPass pass, int k, Fourier.Points from, Fourier.Points to) {
    int run = pass.run();
    int apart = pass.groups() * run;
    FloatVector cos = FloatVector.broadcast(FLOATS, pass.twiddles().re()[16 * k + 8]);
    FloatVector sin = FloatVector.broadcast(FLOATS, pass.twiddles().im()[16 * k + 8]);
    float[] re = from.re();
    float[] im = from.im();
    for (int at = k * run, out = 4 * k * run; at < (k + 1) * run; at += LANES, out += LANES) {
      FloatVector evenRe = fromArray(FLOATS, re, at).add(fromArray(FLOATS, re, at + 2 * apart));
      FloatVector evenIm = fromArray(FLOATS, im, at).add(fromArray(FLOATS, im, at + 2 * apart));
      FloatVector oddRe =
          fromArray(FLOATS, re, at + apart).add(fromArray(FLOATS, re, at + 3 * apart));
      FloatVector oddIm =
          fromArray(FLOATS, im, at + apart).add(fromArray(FLOATS, im, at + 3 * apart));
      evenRe.add(oddRe).intoArray(to.re(), out);
      evenIm.add(oddIm).intoArray(to.im(), out);
      FloatVector x = evenRe.sub(oddRe);
      FloatVector y = evenIm.sub(oddIm);
      x.mul(cos).sub(y.mul(sin)).intoArray(to.re(), out + 2 * run);
      x.mul(sin).add(y.mul(cos)).intoArray(to.im(), out + 2 * run);
    }
  }

  /** Outputs 1 and 3. */
  private static void oddOfFour(
      Fourier.RadixPass pass, int k, Fourier.Points from, Fourier.Points to) {
    int run = pass.run();
    int apart = pass.groups() * run;
    FloatVector cos1 = FloatVector.broadcast(FLOATS, pass.twiddles().re()[16 * k + 4]);
    FloatVector sin1 = FloatVector.broadcast(FLOATS, pass.twiddles().im()[16 * k + 4]);
    FloatVector cos3 = FloatVector.broadcast(FLOATS, pass.twiddles().re()[16 * k + 12]);
    FloatVector sin3 = FloatVector.broadcast(FLOATS, pass.twiddles().im()[16 * k + 12]);
    float[] re = from.re();
    float[] im = from.im();
    for (int at = k * run, out = 4 * k * run; at < (k + 1) * run; at += LANES, out += LANES) {
      FloatVector evenRe = fromArray(FLOATS, re, at).sub(fromArray(FLOATS, re, at + 2 * apart));
      FloatVector evenIm = fromArray(FLOATS, im, at).sub(fromArray(FLOATS, im, at + 2 * apart));
      FloatVector oddRe =
          fromArray(FLOATS, re, at + apart).sub(fromArray(FLOATS, re, at + 3 * apart));
      FloatVector oddIm =
          fromArray(FLOATS, im, at + apart).sub(fromArray(FLOATS, im, at + 3 * apart));
      FloatVector x = evenRe.add(oddIm);
      FloatVector y = evenIm.sub(oddRe);
      x.mul(cos1).sub(y.mul(sin1)).intoArray(to.re(), out + run);
      x.mul(sin1).add(y.mul(cos1)).intoArray(to.im(), out + run);
      x = evenRe.sub(oddIm);
      y = evenIm.add(oddRe);
      x.mul(cos3).sub(y.mul(sin3)).intoArray(to.re(), out + 3 * run);
      x.mul(sin3).add(y.mul(cos3)).intoArray(to.im(), out + 3 * run);
    }
  }

  @Override
  public void power(Fourier.Points spectrum, int size, float[] powers) {
    for (int bin = 0; bin <= size / 2; bin++) {
      int mirror = (bin == 0 ? 0 : size - bin) * LANES;
      FloatVector re = fromArray(FLOATS, spectrum.re(), bin * LANES);
      FloatVector im = fromArray(FLOATS, spectrum.im(), bin * LANES);
      FloatVector mirrorRe = fromArray(FLOATS, spectrum.re(), mirror);
      FloatVector mirrorIm = fromArray(FLOATS, spectrum.im(), mirror);
      FloatVector x = re.add(mirrorRe);
      FloatVector y = im.sub(mirrorIm);
      x.mul(x).add(y.mul(y)).mul(0.25f).intoArray(powers, 2 * bin * LANES);
      x = re.sub(mirrorRe);
      y = im.add(mirrorIm);
      x.mul(x).add(y.mul(y)).mul(0.25f).intoArray(powers, (2 * bin + 1) * LANES);
    }
  }

  @Override
  public void weigh(float[] powers, MelScale.Triangle band, float[] sums) {
    FloatVector even = FloatVector.zero(FLOATS);
    FloatVector odd = even;
    int at = 2 * band.first() * LANES;
    for (float weight : band.weights()) {
      even = even.add(fromArray(FLOATS, powers, at).mul(weight));
      odd = odd.add(fromArray(FLOATS, powers, at + LANES).mul(weight));
      at += 2 * LANES;
    }
    even.intoArray(sums, 0);
    odd.intoArray(sums, LANES);
  }
}
