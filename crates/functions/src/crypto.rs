//! Password hashes and decryption.

use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use rsa::{Pkcs1v15Encrypt, PrivateKey};
use underpin_values::{Type, Value};
use uuid::Uuid;

use crate::call::{Call, Fault, Outcome, unanswered};
use crate::encoding::{base64_argument, decoded_text};
use crate::{Answer, Function, Question};

const DEFAULT_COST: u32 = 10;
const MAX_PASSWORD_BYTES: usize = 72;

pub(crate) fn functions() -> Vec<Function> {
    use Type::{Number, String};
    vec![
        Function::new("bcrypt", &[String], String, bcrypt).optional(Number),
        Function::new("rsadecrypt", &[String, String], String, rsadecrypt),
    ]
}

fn bcrypt(call: &Call) -> Outcome {
    let cost = match call.arguments.get(1).map(|_| call.integer(1)).transpose()? {
        None | Some(..4) => DEFAULT_COST,
        Some(cost @ 4..=18) => cost as u32,
        // Each step doubles the time.
        Some(_) => return Err(call.refuse(1, "the cost exceeds the limit of 18")),
    };
    if call.text(0).len() > MAX_PASSWORD_BYTES {
        return Err(Fault::at(0, "bcrypt takes at most 72 bytes"));
    }
    // The host draws the salt, so that a run that is resumed arrives at the same hash.
    let answer = call.ask(Question::Impure {
        function: "uuid".to_owned(),
        call_site: call.context.call_site.to_owned(),
    })?;
    let salt = match &answer {
        Answer::Text(text) => text.parse::<Uuid>().ok(),
        _ => None,
    };
    let Some(salt) = salt else {
        return unanswered(&answer, Type::String);
    };
    let hash = bcrypt::hash_with_salt(call.text(0), cost, salt.into_bytes())
        .map_err(|cause| Fault::new("the text cannot be hashed").detail(cause))?;
    Ok(Value::from(hash.format_for_version(bcrypt::Version::TwoA)))
}

fn rsadecrypt(call: &Call) -> Outcome {
    let ciphertext = base64_argument(call)?;
    let key = private_key(call.document(1).trim()).ok_or(Fault::at(
        1,
        "an RSA private key without a passphrase is required, in PEM or OpenSSH form",
    ))?;
    let plain = key.decrypt(Pkcs1v15Encrypt, &ciphertext);
    decoded_text(plain.map_err(|_| Fault::at(0, "the text was not encrypted for this key"))?)
}

fn private_key(pem: &str) -> Option<PrivateKey> {
    let openssh = || {
        let key = ssh_key::PrivateKey::from_openssh(pem).ok()?;
        key.key_data().rsa()?.try_into().ok()
    };
    (PrivateKey::from_pkcs1_pem(pem).ok())
        .or_else(|| PrivateKey::from_pkcs8_pem(pem).ok())
        .or_else(openssh)
}
