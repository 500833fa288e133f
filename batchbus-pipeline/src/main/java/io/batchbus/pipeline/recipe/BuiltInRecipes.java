package io.batchbus.pipeline.recipe;

import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.pipeline.recipe.step.StepRegistry;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;

/** The recipes that have names. */
public final class BuiltInRecipes {
  public static final List<String> NAMES =
      List.of("imagenet-train", "imagenet-eval", "cifar-train", "cifar-eval");

  private BuiltInRecipes() {}

  /** Returns one of {@link #NAMES}. With another size, its other lengths keep their proportions. */
  public static RecipeValue named(String name, OptionalInt chosenSide) {
    boolean isCifar = name.startsWith("cifar");
    int side = chosenSide.orElse(isCifar ? 32 : 224);
    Object flip = "RandomHorizontalFlip";
    Object centre = sized("CenterCrop", side);
    Object mean = isCifar ? List.of(0.4914, 0.4822, 0.4465) : List.of(0.485, 0.456, 0.406);
    Object std = isCifar ? List.of(0.2470, 0.2435, 0.2616) : List.of(0.229, 0.224, 0.225);
    Object normalize = Map.of(StepRegistry.NAME, "Normalize", "mean", mean, "std", std);
    Object padded = Map.of(StepRegistry.NAME, "RandomCrop", "size", side, "padding", side / 8);
    List<Object> steps =
        switch (name) {
          case "imagenet-train" -> List.of(sized("RandomResizedCrop", side), flip, normalize);
          case "imagenet-eval" -> List.of(sized("Resize", side * 256 / 224), centre, normalize);
          case "cifar-train" -> List.of(sized("Resize", side), centre, padded, flip, normalize);
          case "cifar-eval" -> List.of(sized("Resize", side), centre, normalize);
          default -> throw new IllegalArgumentException("no recipe is named " + name);
        };
    return RecipeValue.of(Map.of("image", steps));
  }

  private static Object sized(String step, int side) {
    return Map.of(StepRegistry.NAME, step, "size", side);
  }
}
