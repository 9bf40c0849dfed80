"""Make the synthetic corpus in examples/ with espeak-ng and FFmpeg.

    python scripts/make_example_corpus.py

The test voices and sentences are not in the training part.
"""

import subprocess
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "examples"
VOICES = {"train": ["m1", "m2", "m4", "f1", "f2", "f4"], "test": ["m3", "f3"]}
SENTENCES = {
    "en": [
        "The bus to the market leaves early, so we should walk to the corner now.",
        "My grandmother grows beans and pumpkins behind her little house.",
        "Please call the doctor, because the child has had a fever since yesterday.",
        "Heavy rain washed away the bridge, and the school was closed for a week.",
        "Could you tell me which road goes through the hills to the lake?",
        "They bought fresh fish, three loaves of bread and a bag of sugar.",
        "I left my telephone on the table, and now I cannot find it anywhere.",
        "Every morning the farmers bring their milk down to the station.",
        "We would like to speak with someone about the water bill for last month.",
        "Her brother is learning to repair bicycles in a workshop near the river.",
    ],
    "fr": [
        "Le car pour le marché part très tôt, alors marchons jusqu'au coin de la rue.",
        "Ma grand-mère cultive des haricots et des courges derrière sa petite maison.",
        "Appelez le médecin, s'il vous plaît, car l'enfant a de la fièvre depuis hier.",
        "La pluie a emporté le pont, et l'école est restée fermée pendant une semaine.",
        "Pourriez-vous me dire quelle route traverse les collines pour aller au lac ?",
        "Ils ont acheté du poisson frais, trois pains et un grand sac de sucre.",
        "J'ai laissé mon téléphone sur la table, et je ne le trouve plus nulle part.",
        "Chaque matin, les fermiers descendent avec leur lait jusqu'à la gare.",
        "Nous voudrions parler à quelqu'un de la facture d'eau du mois dernier.",
        "Son frère apprend à réparer les vélos dans un atelier près de la rivière.",
    ],
    "sw": [
        "Basi la sokoni linaondoka mapema, kwa hiyo twende sasa.",
        "Bibi yangu analima maharagwe na maboga nyuma ya nyumba yake.",
        "Tafadhali mwite daktari, kwa sababu mtoto ana homa tangu jana.",
        "Mvua kubwa ilibomoa daraja, na shule ilifungwa kwa wiki moja.",
        "Unaweza kuniambia barabara gani inapita milimani hadi ziwani?",
        "Walinunua samaki, mikate mitatu na mfuko wa sukari.",
        "Niliacha simu yangu mezani, na sasa siioni popote.",
        "Kila asubuhi wakulima huleta maziwa yao kituoni.",
        "Tungependa kuzungumza na mtu kuhusu bili ya maji ya mwezi uliopita.",
        "Kaka yake anajifunza kutengeneza baiskeli karibu na mto.",
    ],
}
TRAINING_SENTENCES, FOR_EACH_VOICE = 8, 5


def speak(text: str, voice: str, speed: int, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    wave = subprocess.check_output(["espeak-ng", "--stdout", "-v", voice, "-s", str(speed), text])
    coding = ["-ar", "16000", "-c:a", "libopus", "-b:a", "14k", "-fflags", "+bitexact"]
    subprocess.run(["ffmpeg", "-loglevel", "error", "-y", "-i", "-", *coding, str(path)], input=wave, check=True)


for language, sentences in SENTENCES.items():
    for turn, voice in enumerate(VOICES["train"]):
        for number in ((3 * turn + step) % TRAINING_SENTENCES for step in range(FOR_EACH_VOICE)):
            path = FOLDER / "train" / language / voice / f"{number}.opus"
            speak(sentences[number], f"{language}+{voice}", 150 + 6 * turn, path)
    for voice in VOICES["test"]:
        path = FOLDER / "test" / language / voice / "0.opus"
        speak(" ".join(sentences[TRAINING_SENTENCES:]), f"{language}+{voice}", 160, path)
