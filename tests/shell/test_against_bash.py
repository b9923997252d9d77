"""Idioms and corners of bash, each against real bash."""

import pytest

SCRIPTS = r"""
set -e; n=0; python a; ((n++)); python b
set -e; false || python a; if false; then :; fi; ! true; false && :; f() { false; python b; }; f && :; f; python d
set -e; x=$(false; echo y); python $x; (false; python a); python b
f() { return 3; }; f; python $?; f || python $?
for i in 1 2; do for j in a b; do [ $j = b ] && continue 2; python $i$j; done; done
i=0; until [ $i -ge 2 ]; do python $((i++)); done
i=0; while :; do ((i++ >= 2)) && break; python $i; done
case ab in a*) python 1 ;;& *b) python 2 ;;& c) python 3 ;; esac
case done in done) python 1 ;& in) python 2 ;& esac
case x in esac; python $(case a in a) echo 1;; esac)
set -- a b; for x; do python $x; done; for y in; do python $y; done; for z do python $z; done
function f() ( python "$@" ); function g { python g; }; a-b::c() { python c; }; f 1; g; a-b::c
if true; then if true; then python a; fi fi; { { python b; } }; ( (python c) ); ((1)) && python d
{ { { python a; } } }; if (true) then python b; fi; if [[ a ]] then python c; fi
if ! { false; }; then python a; fi; ! echo a | grep -q b && python b
A=(a b c); unset 'A[1]'; A+=(d); python "${A[@]}" "${!A[@]}" ${#A[@]} "${A[@]/#/--x=}" "${A[@]: -2}"
declare -A M; M[a b]=1; k='a b'; python ${M[$k]} "${!M[@]}"; ((M[x]++)); python ${M[x]}; [[ -v M[x] ]] && python y
f() { local -n out=$1; out=(1 2); }; f R; python "${R[@]}"
f() { local a=1 b; local -a c=(x y); python $a "$b" "${c[@]}"; g; }; g() { a=2; d=3; }; b=0; f; python "$a" $d
n=A; export "$n=1 2" B=$n; declare -l low=ABC; readonly R=1; bash -c 'python "$A" $B "$low"'; python $low
export $(echo A=1 B=2 | xargs); python $A $B; C='export D=4'; $C; python $D
set -a; X=1; set +a; Y=2; bash -c 'python "$X" "$Y"'
printf -v x '%5s|%-3d|%.2f|%q' a 7 1.5 'a b'; python "$x" $(printf '%s,' a b c) "$(printf 'a\tb%%\n')"
python $(echo "scale=3; 10/3" | bc) $(bc <<< '7/2') $(echo '0.5*0.5' | bc -l) $(echo '2^10 > 5' | bc)
python $(awk 'BEGIN {printf "%.1f", 7/2}') $(awk -v n=7 'BEGIN {print int(n/2)}') $(echo a b | awk '{print $NF}')
python $(seq -w 8 10) $(seq 0.1 0.1 0.3) $(seq 3 -1 1) $(seq 2 1) $(expr 7 % 4) $(expr length abc)
python $(echo a.b-c | sed -E 's/(a)\.(b)/\2\1/; s|-|/|') $(echo 0,1,2 | grep -o , | wc -l) $(echo abc | cut -c2-)
python $(printf 'b\na\nb\n' | sort | uniq) $(echo 'a  b' | tr -s ' ' _) $(echo a1 | tr -d '[:digit:]')
mapfile -t L < <(seq 3); python ${#L[@]} "${L[@]}"; while read -r l; do python $l; done < <(seq 2)
echo a > f; echo b >> f; python $(cat f) $(<f) $(wc -l < f); echo X=1 > g; . ./g; python $X
echo 'k: 1' > f; sed -i 's/1/2/' f; cp f g; python $(grep k g | awk '{print $2}')
IFS=:; x='a::b:'; python $x; set -- 1 2; python "$*"; IFS=', '; x='a , b,,c'; python $x; unset IFS; python $x
x='a b'; python ${y:-"$x"} ${y:-$x} "${y:-'q'}" ${y:-'q r'} "${y:-['a','b']}" "${y:-{\}}" ${x// /,} "${x/a/\/}"
python {a,b{1,2}}c {1..7..3} {c..a} {x} {} "{a,b}" a{,} {01..03}
n=08; python $((10#$n + 1)) $((1 << 63)) $((x = 2, x *= 3, x)) $((0 && 1 / 0)) $((- -1)) $((1--1))
python a &>/dev/null b 2>&1 c </dev/null; >/dev/null python d
[[ a < b && ! ( 1 -eq 2 || x != x ) ]] && python a; [[ "a b" =~ ^a\ (b|c)$ ]] && python ${BASH_REMATCH[1]}
shopt -s extglob; [[ ab == @(ab|c) ]] && python a; x=007; python ${x##+(0)}
env A=1 nice -n 5 timeout 60 nohup stdbuf -oL python a; command python b; time { python c; }
python "$(echo "a $(echo "b c")")" "`echo \"a  b\"`" $'\x41\101' $"x" a$ "$"
set -- -ab -c x y; while getopts :ac: o; do python $o "$OPTARG"; done; shift $((OPTIND - 1)); python $@
""".strip().split("\n")

LONGER = [
    "cat <<-EOF | while read a; do python $a; done\n\t1\n\t$((1 + 1))\n\tEOF\npython end",
    "bash <<'EOF'\npython $0\nEOF",
    "python - a <<EOF | cat\nit's (\nEOF\npython b",
    "cat <<A <<B >f\n1\nA\n2\nB\npython $(cat f)",
    "true &&\n# why\npython a |\ncat\nf()\n{\npython b\n}\nf\nfor i\nin 1\ndo\npython c\ndone",
    "x=$(\n# it's\necho a # )\n)\npython $x",
    "A=(\n a # b )\n 'c)'\n)\npython \"${A[@]}\"",
    "if [[ a == a &&\n b == b ]]; then\n  python a\nelse\n  # nothing\n  :\nfi",
    "N=8\r\npython a $N \\\r\n  --b\r\n\r\npython c\r\n",
]


@pytest.mark.parametrize("script", SCRIPTS + LONGER)
def test_python_gets_what_bash_passes(script, bash, ours):
    expected = bash(script)
    assert expected
    assert ours(script) == expected
