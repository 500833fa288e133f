package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.pipeline.source.catalog.Box;
import io.batchbus.source.SampleRandom;
import java.util.List;
import java.util.Optional;

/**
 * The crop of SSD (Liu et al., 2016): a rectangle that holds the centre of a box, and overlaps that
 * box enough. Only the boxes whose centres it holds stay.
 *
 * @param overlaps it picks one of these as the least intersection over union; from 1 on, no crop
 */
record RandomIouCrop(Range scale, Range aspect, List<Double> overlaps, int trials)
    implements ImageStep {
  /** torchvision tries for ever, and would hang where no crop fits. */
  private static final int MAX_ROUNDS = 100;

  /** Returns the rectangle, unless the picture stays as it is. */
  Optional<Region> draw(long width, long height, List<Box> boxes, SampleRandom random) {
    for (int round = 0; round < MAX_ROUNDS && !boxes.isEmpty(); round++) {
      double least = overlaps.get((int) random.upTo(overlaps.size() - 1));
      if (least >= 1) {
        break;
      }
      for (int trial = 0; trial < trials; trial++) {
        int across = (int) ((double) width * scale.draw(random));
        int down = (int) ((double) height * scale.draw(random));
        if (across >= aspect.low() * down && across <= aspect.high() * down) {
          Region crop =
              new Region(
                  (int) random.between(0, (double) (width - across)),
                  (int) random.between(0, (double) (height - down)),
                  across,
                  down);
          if (boxes.stream()
              .anyMatch(box -> holdsCentre(crop, box) && overlap(crop, box) >= least)) {
            return Optional.of(crop);
          }
        }
      }
    }
    return Optional.empty();
  }

  static boolean holdsCentre(Region crop, Box box) {
    double x = (box.left() + box.right()) / 2 - crop.left();
    double y = (box.top() + box.bottom()) / 2 - crop.top();
    return x > 0 && x < crop.width() && y > 0 && y < crop.height();
  }

  private static double overlap(Region crop, Box box) {
    double common =
        box.clip(crop.left(), crop.top(), crop.left() + crop.width(), crop.top() + crop.height())
            .area();
    return common / (box.area() + (double) crop.width() * crop.height() - common);
  }
}
