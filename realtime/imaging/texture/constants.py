"""What the torch atlas and the NumPy atlas share. The network was trained with these values.

Lengths are pixels of a style image of `ATLAS_SIDE`, and of a frame at its inference size. Colors are in 0..1.
"""

ATLAS_SIDE = 512
PATCH_SIDE = 96
CELL_SIDE = 16  # a patch is described by the mean colors of its cells
GRID_SIDE = PATCH_SIDE // CELL_SIDE
CANDIDATE_STRIDE = 8
DETAIL_SIGMA = 14.0  # of the blur that is subtracted from the style image
OPAQUE_RADIUS = 0.72  # the fraction of a disc's radius at which it starts to fade
STRUCTURE_WEIGHT = 0.6  # of a patch's deviations from its mean color, in its descriptor
SALIENCY_WEIGHT, ENERGY_WEIGHT = 0.6, 0.45
OUTLIER_WEIGHT = 4.0  # of the saliency beyond one standard deviation above its mean; not used in the bundled training
TEMPERATURE = 0.012  # of the softmax over matching costs
REUSE_COST, REUSE_SIGMA = 0.035, 20.0  # added to the candidates near a patch that is already in use
GUIDE_GAIN, GUIDE_STD_FLOOR = 1.2, 0.02  # of the color transform from the scene to the style image
NEUTRAL_LEVEL = 128  # a uint8 layer is NEUTRAL_LEVEL + 255 * detail
MIN_FINE_GATE = 0.5  # for the layer's detail that is finer than the inference size, where the base is soft
