"""The neural methods for tables. Where a paper can be read in several ways, the docstring says which was taken.

All of them depart from the papers in the same ways. The networks are told the label's class, which is drawn first.
Numbers are normal scores of their ranks, and categories are one-hot, unless the method has an encoding of its own.
A critic with the minimax loss has the R1 gradient penalty, without which these small networks circle or collapse.
The weights kept are a moving average, from the best of at most 100 epochs, or 60 for a VAE. Last, each class's
rates and distributions are calibrated, which does part of what the feature-matching and Mahalanobis penalties are for.
"""

from counterfoil.generators.neural.design import Design
from counterfoil.generators.neural.model import Neural

PACK, WINDOW, TILE = 10, 16, 20


class GAN(Neural):
    """The plain GAN (Goodfellow and others, 2014), with the non-saturating loss for the generator."""

    design = Design(loss="minimax", slope_weight=0.5)


class VAE(Neural):
    """The plain variational autoencoder (Kingma and Welling, 2014). Rows are drawn from the decoder's distribution."""

    design = Design(loss="elbo", encoder=True, rate=2e-3)


class LSTMGAN(Neural):
    """New_GAN1: two LSTM layers and two dense layers in each network.

    The paper gives no sequence length; a sequence is a window of 16 rows in time order. Each step has its own noise
    and its own verdict, as in equations 9 and 12. The dense layers see the step's input beside the LSTM's state.
    """

    design = Design(loss="minimax", body="lstm", together=WINDOW, slope_weight=4.0)


class LSTMWGAN(Neural):
    """New_GAN2: the same networks, with the Wasserstein loss and a feature-matching penalty.

    Equation 16 is read as matching a batch's means and spreads, since between unpaired rows it would collapse the
    variance. Equation 18 has the critic minimise real less generated scores, which is what the generator wants
    too; its sign is reversed. The paper does not say how the critic stays Lipschitz; a gradient penalty does it,
    at a twentieth of its usual weight, which would keep the critic from learning sequences.
    """

    design = Design(loss="wasserstein", body="lstm", together=WINDOW, penalty="statistics", slope_weight=0.5)


class ConstrainedGAN(Neural):
    """Rows as pixels from 0 to 255, in pictures of 20 rows, with a Mahalanobis penalty.

    Equation 11 is read as the distance between the means of a real and a generated batch. The covariance of
    equation 10 has rank one, so the Ledoit-Wolf estimate over the real rows stands in. The paper names no layers;
    neighbouring columns and rows are unrelated, so each kernel covers exactly one row of the picture.
    Shades go by rank.
    """

    design = Design(encoding="pixels", loss="minimax", together=TILE, penalty="mahalanobis", slope_weight=0.5)


class WGAN(Neural):
    """The Wasserstein GAN, with a gradient penalty where the paper asks only for a Lipschitz critic."""

    design = Design(loss="wasserstein", critic_steps=2)


class VAEWGAN(Neural):
    """A WGAN whose generator is also a VAE's decoder, with reconstruction measured in the critic's last hidden layer.

    The critic learns from rows decoded from the prior, since those are the ones that are drawn afterwards.
    """

    design = Design(loss="wasserstein", critic_steps=2, encoder=True)


class CTGAN(Neural):
    """Xu and others (2019): mode-specific normalisation, conditional vectors with training by sampling, and packs.

    The critic's layers are shared by a pack's rows and then pooled, which learns far sooner than one wide layer.
    Batch normalisation and dropout are left out, choices are exact with a straight-through gradient, and the
    learning rate is five times the paper's.
    """

    design = Design(encoding="modes", loss="wasserstein", body="residual", together=PACK, cues=True)


class TVAE(Neural):
    """Xu and others (2019): a variational autoencoder on mode-specific normalisation."""

    design = Design(encoding="modes", loss="elbo", encoder=True, rate=2e-3)


class CopulaGAN(Neural):
    """CTGAN on the normal scores of the numbers."""

    design = Design(encoding="score modes", loss="wasserstein", body="residual", together=PACK, cues=True)
