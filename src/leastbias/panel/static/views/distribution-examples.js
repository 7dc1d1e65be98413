// The distribution view's examples. Each is a complete state of the view.

export const EXAMPLES = [
  {
    name: "Formant",
    title:
      "A vowel's first formant lies between 200 and 900 Hz. Knowing no more, the honest guess is flat. Drag λ.",
    over: "f1 = [200, 900]",
    facts: [
      { text: "mean(f1) = 550", on: true },
      { text: "sd(f1) = 90", on: false },
    ],
  },
  {
    name: "Three vowels",
    title:
      "A language has three vowels, and half of all those heard are a. Nothing favours i over u.",
    over: "vowel = i, a, u",
    facts: [
      { text: "P(vowel == 'a') = 0.5", on: true },
      { text: "P(vowel == 'i') >= 0.35", on: false },
    ],
  },
  {
    name: "Jaynes's die",
    title: "Over many throws, a die's mean was 4.5 and not 3.5. How often did each face come up?",
    over: "x = 1..6",
    facts: [
      { text: "mean(x) = 4.5", on: true },
      { text: "P(x == 6) <= 0.25", on: false },
    ],
  },
  {
    name: "Kangaroos",
    title: "A third of kangaroos have blue eyes, and a third are left-handed. How many are both?",
    over: "eyes = blue, brown\nhand = left, right",
    facts: [
      { text: "P(eyes == 'blue') = 1/3", on: true },
      { text: "P(hand == 'left') = 1/3", on: true },
    ],
    evaluate: "P(eyes == 'blue' and hand == 'left')",
  },
  {
    name: "Energy levels",
    title:
      "Only the mean energy is known. The answer is Boltzmann's, and λ is the inverse temperature.",
    over: "energy = 0..12",
    facts: [{ text: "mean(energy) = 2.5", on: true }],
  },
  {
    name: "An observation",
    title:
      "A coin's chance of heads was thought to be about 30%. Then 8 of 10 tosses came up heads.",
    over: "chance = [0, 100]",
    facts: [{ text: "mean(chance) = 30", on: true }],
    likelihood: "45 * (chance/100)^8 * (1 - chance/100)^2",
    evaluate: "P(chance > 50)",
  },
];
