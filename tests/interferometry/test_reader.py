import pytest
from numpy.testing import assert_allclose

import leastbias as lb
from leastbias.reconstruction.interferometry import read_visibilities


def read_text_table(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    return read_visibilities(tmp_path / "a.csv")


def test_columns_are_matched_by_name(tmp_path):
    columns = read_text_table(tmp_path, "Sigma;Im;Re;V (Mlambda);u\n0,1;2;1;3;4\n0,2;0;1,5;1;2\n")
    assert_allclose(columns, [[4, 2], [3e6, 1e6], [1 + 2j, 1.5], [0.1, 0.2]])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("u,v,amp,phase,sigma", "3000,4000,2,90,0.01"),
        ("u [kλ],v_klambda,amp(mJy),phase (°),sigma(mJy)", "3,4,2000,90,10"),
        ("u,v,Iamp(Jy),Iphase(rad),Isigma(µJy)", "3000,4000,2,1.5707963268,10000"),
        ("u,v,amplitude in mJy,phase/turns,noise_Jy", "3000,4000,2000,0.25,0.01"),
        ("u,v,real part (uJy),imag part (kJy),error (JY)", "3000,4000,0,0.002,0.01"),
    ],
)
def test_units_in_headings_are_converted(tmp_path, header, row):
    columns = read_text_table(tmp_path, f"{header}\n{row}\n{row}\n")
    assert_allclose([column[0] for column in columns], [3000, 4000, 2j, 0.01], atol=1e-9)


@pytest.mark.parametrize(
    ("header", "last_value", "location"),
    [
        ("u,v,amp,time,sigma", 1, "a.csv"),
        ("u,v,re,im,sigma", 0, "row 3"),
        ("u(m),v(m),re,im,sigma", 1, "u(m)"),
        ("u,v,amp(K),phase,sigma(K)", 1, "amp(K)"),
        ("u,v,amp(MJy),phase,sigma(MJy)", 1, "amp(MJy)"),
        ("u,v,amp,phase(arcmin),sigma", 1, "phase(arcmin)"),
        ("u,v,amp,phase,sigma(%)", 1, "sigma(%)"),
        ("u,v,amp(mJy),phase,sigma", 1, "'sigma'"),
    ],
)
def test_invalid_tables_are_rejected_at_their_location(tmp_path, header, last_value, location):
    with pytest.raises(lb.InputError) as error:
        read_text_table(tmp_path, f"{header}\n1,2,3,4,1\n1,2,3,4,{last_value}\n")
    assert location in error.value.location
